"""Extreme eigenvalues of symmetric matrices, held as arrays or known only by their products."""

import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, aslinearoperator, cg, eigsh

from .._validation import Array

DENSE_LIMIT = 1000  # Parameters. Beyond it no square array is formed, unless the preconditioner is one.
ROUNDING = 1e-13  # Of an eigenvalue, as a share of the largest.
_LANCZOS_ACCURACY = 1e-10
_LANCZOS_RESTARTS = 30  # Of 10 to 20 products each.


def largest_eigenvalue(matrix: Any) -> float:
    """The largest in magnitude."""
    if isinstance(matrix, np.ndarray):
        return float(np.abs(np.linalg.eigvalsh(matrix)).max())
    return _lanczos(matrix)


def smallest_eigenvalue(matrix: Any, largest: float, resolution: float = ROUNDING) -> float:
    """0 unless the matrix is seen to be positive definite, when its entries are known to `resolution`."""
    if isinstance(matrix, np.ndarray):
        root = matrix_root(matrix, -1, resolution)
        # Through the inverse, the result keeps its digits whatever the units of the columns.
        return float(np.linalg.norm(root, 2) ** -2) if root.shape == matrix.shape else 0.0
    reflected = LinearOperator(matrix.shape, lambda v: largest * v - matrix @ v, dtype=float)
    try:
        return max(0.0, largest * (1 - resolution) - _lanczos(reflected, _LANCZOS_RESTARTS))
    except ArpackNoConvergence:
        return 0.0


def matrix_root(matrix: Array, power: int, resolution: float = ROUNDING) -> Array:
    """R, where R R' is the matrix (`power` 1) or its inverse (-1). Null directions get no column."""
    diagonal = np.diag(matrix)
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
    is_kept = values > resolution * np.abs(values).max()
    return sizes[:, None] ** power * vectors[:, is_kept] * values[is_kept] ** (power / 2)


def largest_relative_eigenvalue(matrix: Any, hessian: Any, most_products: int) -> float:
    """Of inverse(H) matrix inverse(H). It is infinite if a solve with H takes over `most_products`."""
    if isinstance(hessian, np.ndarray):
        root = matrix_root(hessian, -1)
        inverse = root @ root.T
        return largest_eigenvalue(inverse @ matrix @ inverse)

    def solve(vector: Array) -> Array:
        solution, failure = cg(hessian, vector, rtol=1e-8, maxiter=max(most_products, 1))
        if failure:
            raise ArpackNoConvergence("too slow", None, None)
        return solution

    inverse = LinearOperator(hessian.shape, solve, dtype=float)
    try:
        return _lanczos(inverse @ matrix @ inverse, restarts=5, accuracy=1e-3)
    except ArpackNoConvergence:
        return math.inf


def _lanczos(matrix: Any, restarts: int | None = None, accuracy: float = _LANCZOS_ACCURACY) -> float:
    """Rounded up by the accuracy of the iteration."""
    operator = aslinearoperator(matrix)
    start = np.random.default_rng(0).standard_normal(operator.shape[0])
    if not (operator @ start).any():  # ARPACK fails on a matrix of zeros.
        return 0.0
    values = eigsh(operator, 1, v0=start, tol=accuracy, maxiter=restarts, return_eigenvectors=False)
    return abs(float(values[0])) * (1 + accuracy)
