"""From a method's `preconditioner` field to a compiled one."""

from typing import Any

import numpy as np

from .._native import core
from .._validation import Array, choice, finite_array, numeric_array
from ..problems import LinearModel
from ..problems.base import Problem, Trait
from ..problems.costs import best_preconditioner

KINDS = {
    None: core.Approximation.NONE,
    "diagonal": core.Approximation.DIAGONAL,
    "rows": core.Approximation.HEAVY_ROWS,
    "sampled": core.Approximation.SAMPLED_FACTOR,
    "cholesky": core.Approximation.EXACT_FACTOR,
    "kernel": core.Approximation.KERNEL_FACTOR,
}
FACTORS = "sampled", "cholesky", "kernel"


def is_named(preconditioner: Any, *names: str | None) -> bool:
    """A comparison that is safe when the preconditioner is a matrix."""
    return (preconditioner is None or isinstance(preconditioner, str)) and preconditioner in names


def check_preconditioner(preconditioner: Any) -> None:
    if preconditioner is None or isinstance(preconditioner, str):
        choice("preconditioner", preconditioner, ("auto", *KINDS))
        return
    shape = numeric_array("preconditioner", preconditioner).shape
    if len(shape) != 2 or shape[0] != shape[1] or 0 in shape:
        raise ValueError(f"preconditioner must be a square matrix, not of shape {shape}")
    matrix = finite_array("preconditioner", preconditioner, shape)
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    if not np.all(np.abs(matrix - matrix.T) <= 1e-6 * np.outer(sizes, sizes)):
        raise ValueError("preconditioner must be symmetric")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("preconditioner must be positive definite") from None


def preconditioner_needs(preconditioner: Any) -> tuple[Trait, ...]:
    if is_named(preconditioner, "rows"):
        return Trait.LINEAR, Trait.RIDGE, Trait.SMOOTH, Trait.NO_L1
    if is_named(preconditioner, *FACTORS):
        return (
            Trait.KERNEL if preconditioner == "kernel" else Trait.SMALL,
            Trait.SMOOTH,
            Trait.NO_L1,
            Trait.GRADIENT,
        )
    return () if is_named(preconditioner, "auto", None, "diagonal") else (Trait.NO_L1,)


def strongest_preconditioner(problem: Problem) -> str:
    """The best that the problem can afford to build."""
    return best_preconditioner(problem) if isinstance(problem, LinearModel) else "diagonal"


def given_inverse(matrix: Any, size: int) -> Any:
    return core.GivenInverse(finite_array("preconditioner", matrix, (size, size)))


def fixed_preconditioner(preconditioner: Any, objective: Any, x: Array) -> Any:
    """A preconditioner for a whole run, from curvatures that are safe at `x` however the run goes on."""
    if preconditioner is None:
        return core.Preconditioner()
    if not isinstance(preconditioner, str):
        return given_inverse(preconditioner, len(x))
    return objective.curvature(objective.evaluate(x), 1.0).approximate(KINDS[preconditioner], 1.0)


def refreshed_preconditioner(preconditioner: Any, size: int) -> Any:
    """A preconditioner that a descent solver rebuilds as the curvature changes."""
    if is_named(preconditioner, *KINDS):
        return core.Preconditioning(KINDS[preconditioner], core.Preconditioner())
    return core.Preconditioning(KINDS[None], given_inverse(preconditioner, size))
