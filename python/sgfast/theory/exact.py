"""The expected gap of stochastic gradient on a ridge problem, from a recursion for the error's moments."""

from typing import Any

import numpy as np
from scipy import sparse

from ..losses import squared
from ..methods import SGD
from ..problems import LinearModel
from ..problems.base import Trait
from ..schedules import tabulate
from .assumptions import textbook_parts, update_counts
from .coordinates import Rows, change_of_coordinates
from .measure import starting_point
from .spectrum import DENSE_LIMIT, matrix_root

_MOST_WORK = 1e12  # Multiply-adds.
_LEAST_UPDATE_WORK = 1e5


def exact_ridge_gap(problem: LinearModel, method: SGD, updates: Any, *, x0: Any = None) -> Any:
    """E F(x) - F* after each count of `updates`, for the squared loss: an equality, at any step, safe or not.

    Each update costs about `rows * parameters^2` multiply-adds, and more than 1e12 in all is refused.
    """
    is_linear = isinstance(problem, LinearModel) and problem._has(Trait.LINEAR)
    if not is_linear or problem.loss != squared or problem._has_l1:
        raise ValueError("the exact gap needs a LinearModel held in memory, with the squared loss and l1 = 0")
    schedule, batch_size, preconditioner = textbook_parts(method)
    counts = update_counts(updates)
    last = int(counts.max(initial=0))
    work = max(last, 1) * max((problem.n_samples + problem.size) * problem.size**2, _LEAST_UPDATE_WORK)
    if problem.size > DENSE_LIMIT or work > _MOST_WORK:
        raise ValueError(
            f"the exact gap is limited to {DENSE_LIMIT} parameters and {_MOST_WORK:g} multiply-adds, "
            f"but this has {problem.size} and takes {work:.1e}"
        )
    start = starting_point(problem, x0)
    change = change_of_coordinates(problem, preconditioner, start)
    rows = Rows(problem, change)
    X = rows.matrix.toarray() if sparse.issparse(rows.matrix) else rows.matrix
    hessian = rows.gram(rows.weights) + rows.penalty
    root = matrix_root(hessian, -1)
    error = root @ (root.T @ (change.T @ problem.gradient(start)))

    # With u = (error, 1), row i's residual is extended[i] . u, so E u u' holds all that matters.
    extended = np.column_stack([X, problem._slopes(start) - X @ error])
    weighted = rows.weights[:, None] * X
    mean_gradient = weighted.T @ extended / len(X)
    moments = np.outer(np.append(error, 1), np.append(error, 1))
    identity, drift = np.eye(len(moments)), np.pad(hessian, (0, 1))
    gaps = np.full(last + 1, np.inf)
    gaps[0] = np.vdot(drift, moments) / 2
    with np.errstate(over="ignore", invalid="ignore"):
        for k, step in enumerate(tabulate("step", schedule, 0, max(last, 1))[:last], 1):
            squares = np.einsum("ij,ij->i", extended @ moments, extended)
            covariance = weighted.T * squares @ weighted / len(X) - mean_gradient @ moments @ mean_gradient.T
            transition = identity - step * drift
            moments = transition @ moments @ transition
            moments[:-1, :-1] += step**2 / batch_size * covariance
            if not np.isfinite(gap := np.vdot(drift, moments) / 2):
                break
            gaps[k] = gap
    return gaps[counts.astype(np.intp)]
