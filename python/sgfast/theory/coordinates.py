"""Preconditioning by P = S S' is plain descent in the coordinates y, where x = S y."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from .._native import core
from .._validation import Array
from ..methods import SGD
from ..methods.preconditioners import is_named
from ..methods.sgd import plan_sgd
from ..problems import LinearModel, Problem
from ..problems.memory import fits_in_memory
from ..runs import Settings
from .spectrum import DENSE_LIMIT, ROUNDING, matrix_root

_MOST_DENSE_ENTRIES = 2.5e8


def change_of_coordinates(problem: Problem, preconditioner: Any, start: Array) -> Any:
    """S, as a sparse or dense matrix, for the very P that `SGD` builds when it sets out from `start`."""
    if preconditioner is None:
        return sparse.eye_array(len(start), format="csr")
    if is_named(preconditioner, "auto", "sampled", "rows"):
        raise ValueError('the analysis needs a preconditioner of None, "diagonal", "cholesky" or a matrix')
    method, size = SGD(step=1.0, preconditioner=preconditioner), len(start)
    is_diagonal = is_named(preconditioner, "diagonal") and isinstance(problem, LinearModel)
    if not (is_diagonal or fits_in_memory(size)):
        raise ValueError(f"a dense preconditioner for {size} parameters does not fit in memory")
    objective = problem._objective(Settings(start))
    compiled = plan_sgd(method, problem, objective, start).preconditioner
    identity = sparse.eye_array(size, format="csr")
    shift = _shift(problem, objective) if isinstance(problem, LinearModel) else 0 * identity
    if is_diagonal:
        scales = np.repeat(compiled.scale, size // len(compiled.scale))
        return (identity - shift) @ sparse.diags_array(np.sqrt(scales))
    # P is factored for centred features, since its own entries may have lost the digits that matter.
    uncentre = (identity + shift).toarray()
    centred = np.array([uncentre @ compiled.apply(row) for row in uncentre])
    root = matrix_root(centred, 1, resolution=0)
    if root.shape[1] < np.count_nonzero(centred.diagonal()):  # P leaves out a column of zeros.
        raise ValueError('the preconditioner is singular to working precision; try "diagonal"')
    return (identity - shift) @ root


def _shift(problem: LinearModel, objective: Any) -> Any:
    """What the intercepts gain from the weights when the features that every row stores are centred."""
    means = core.RowMetric.standardising(objective, 1.0).shift
    columns = problem.size // problem.n_outputs
    (features,) = means.nonzero()
    shift = sparse.coo_array(
        (means[features], (np.full_like(features, columns - 1), features)), (columns, columns)
    )
    return sparse.kron(shift, sparse.eye_array(problem.n_outputs), format="csr")


class Rows:
    """A copy of a linear model's rows, the intercept's 1 included, in the coordinates y.

    Sampling is uniform, so row i scales its gradient by `weights[i]`, whose mean is 1.
    """

    def __init__(self, problem: LinearModel, change: Any) -> None:
        stored, count = problem._matrix, problem.n_samples
        if stored.is_sparse and not sparse.issparse(change) and count * problem.size > _MOST_DENSE_ENTRIES:
            raise ValueError(
                f"a dense preconditioner would fill in {count} x {problem.size} entries of a sparse X, "
                f'and the limit is {_MOST_DENSE_ENTRIES:g}; try "diagonal"'
            )
        X = stored.as_array()
        if problem._rows is not None:
            X = X[problem._rows]
        if problem.intercept:
            X = (sparse.hstack if stored.is_sparse else np.hstack)([X, np.ones((count, 1))])
        self.matrix = X @ change
        if not sparse.issparse(change):
            # A column along which X is singular holds only rounding errors, which would pass for curvature.
            terms = np.sqrt((X.astype(float) ** 2).sum(axis=0)) @ np.abs(change)
            self.matrix[:, np.linalg.norm(self.matrix, axis=0) < ROUNDING * terms] = 0
        self.weights = np.ones(count) if problem._weights is None else count * problem._weights
        self.squares = (self.matrix**2).sum(axis=1)
        self.is_small = problem.size <= DENSE_LIMIT or not sparse.issparse(change)
        penalty = change.T @ sparse.diags_array(problem._l2) @ change
        self.penalties = penalty.diagonal()
        self.penalty = _dense(penalty) if self.is_small else aslinearoperator(penalty)

    def gram(self, weights: Array) -> Any:
        """mean_i weights_i x_i x_i': an array if that is small, and otherwise an operator."""
        scaling = sparse.diags_array(weights / len(weights))
        if self.is_small:
            return _dense(self.matrix.T @ (scaling @ self.matrix))
        return aslinearoperator(self.matrix.T) @ aslinearoperator(scaling) @ aslinearoperator(self.matrix)


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
