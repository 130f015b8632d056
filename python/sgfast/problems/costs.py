"""What factoring a linear model's Hessian would cost, in multiply-adds on scattered memory."""

from typing import Any

from .base import Trait
from .linear import LinearModel

_TRIFLE = 2e6
_LARGEST_FACTOR = 6000  # Columns.


def _costs(problem: LinearModel, objective: Any) -> tuple[float, float, int]:
    """One pass, one sampled factor for each output, and the number of columns in such a factor."""
    rows, outputs = problem.n_samples, problem.n_outputs
    length = problem._matrix.values.size / problem._matrix.shape[0] + 1
    width = problem.n_features + problem.intercept - objective.eliminated_features()
    pass_speed, gram_speed = (1, 2) if problem._matrix.is_sparse else (5, 200)
    one_pass = rows * (8 + length / pass_speed) * (1 + outputs / 4)
    factor = min(rows, 36 * problem.n_features) * length**2 / gram_speed + width**3 / 150
    return one_pass, outputs * factor, width


def factor_in_passes(problem: LinearModel, objective: Any) -> float:
    """The cost of a sampled factor in passes over the data: 0 if trifling, and infinite for wide data."""
    one_pass, factor, width = _costs(problem, objective)
    if factor < _TRIFLE:
        return 0.0
    if width**2 * problem.n_outputs > _LARGEST_FACTOR**2 or width > max(1000, 2 * problem.n_samples):
        return float("inf")
    return factor / one_pass


def best_preconditioner(problem: LinearModel, objective: Any) -> str:
    if not problem._has(Trait.LINEAR):  # Its rows come in pieces.
        return problem._best_preconditioner()  # type: ignore[attr-defined]
    return "sampled" if factor_in_passes(problem, objective) < 30 else "diagonal"


def exact_newton_in_passes(problem: LinearModel, objective: Any) -> float:
    """Likewise for the exact Hessian, which for softmax couples every pair of classes."""
    one_pass, _, _ = _costs(problem, objective)
    length = problem._matrix.values.size / problem._matrix.shape[0] + 1
    pairs = max(1, problem.n_outputs * (problem.n_outputs - 1) // 2)
    size = problem.size - (objective.eliminated_features() if problem.n_outputs == 1 else 0)
    if size > _LARGEST_FACTOR:
        return float("inf")
    gram = problem.n_samples * (length + length**2 / (2 if problem._matrix.is_sparse else 100))
    cost = pairs * gram + size**3 / 150
    return 0.0 if cost < _TRIFLE / 20 else cost / one_pass
