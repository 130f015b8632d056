"""The shortest least-squares solution, which scikit-learn returns when the data allows many."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrsv
from scipy.sparse.linalg import LinearOperator, lsqr

from .._scatter import RESOLUTION
from .._validation import Array
from ..problems import LinearModel
from ._normal_equations import Centred, Fit

_WIDEST_SPARSE = 2000
_PANEL_ENTRIES = 100_000  # A panel stays in cache.
_CUTOFF = 1e-11  # Of the largest singular value.
_CLEAR = 1e-6  # An eigenvalue above this share of the largest gives a singular value to ten digits.


class Shortest(NamedTuple):
    """A solver that starts from one of `points` restores its lost digits, and hardly lengthens it."""

    points: Array
    rank: int | None = None
    singular_values: Array | None = None
    fits: list[Fit] | None = None  # Where the points have been measured, and may need no solver.


def shortest_solutions(models: list[LinearModel]) -> Shortest:
    """For models that differ only in their targets."""
    data, model = Centred(models), models[0]
    if model._matrix.is_sparse and model.n_features > _WIDEST_SPARSE:
        return _by_lsqr(data)
    if model._matrix.is_sparse or model.n_samples > model.n_features:
        return _by_columns(data)
    return _by_rows(data) or _by_svd(data)


def _by_columns(data: Centred) -> Shortest:
    products, cross, sizes = data.column_products()
    rows, leading = _square_root(products, sizes)
    coef, singular_values = np.zeros(cross.shape), np.zeros(min(len(sizes), data.model.n_samples))
    if not len(rows):
        return Shortest(data.parameters(coef), 0, singular_values)
    triangle = np.asfortranarray(rows[:, leading])

    def solve(right_sides: Array, transposed: bool = False) -> Array:
        """One at a time, since several at once would wake BLAS's threads."""
        return np.array([dtrsv(triangle, each, trans=transposed) for each in right_sides])

    targets = solve(cross[:, leading], transposed=True)
    squares = linalg.eigvalsh(products, check_finite=False)[::-1] if len(rows) == len(sizes) else np.zeros(1)
    if not squares[-1] > _CLEAR * squares[0]:
        coef.T[:], _, _, values = linalg.lstsq(rows, targets.T, np.finfo(float).eps * len(sizes))
        singular_values[: len(values)] = values[: len(singular_values)]
        return Shortest(data.parameters(coef), len(rows), singular_values)

    coef[:, leading] = solve(targets)
    if len(coef) == 1:
        return Shortest(data.parameters(coef), len(rows), np.sqrt(squares))
    # One correction for all targets is as accurate as an SVD, and far quicker than a solver for each.
    residuals = data.residuals(coef)
    targets = solve(data.cross_products(residuals)[:, leading], transposed=True)
    coef[:, leading] += solve(targets)
    points, gaps = data.parameters(coef), np.square(targets).sum(axis=1) / (2 * data.model._total_weight)
    fits = list(zip(points, data.half_mean_squares(residuals).tolist(), gaps.tolist(), strict=True))
    return Shortest(points, len(rows), np.sqrt(squares), fits)


def _square_root(products: Array, sizes: Array) -> tuple[Array, Any]:
    """Rows R with R' R = `products`, as few as its rank, and the columns in which R is upper triangular."""
    roots = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(products / np.outer(roots, roots), tol=RESOLUTION)
    rows = np.empty((rank, len(roots)))
    rows[:, pivots - 1] = np.triu(factor[:rank])
    return rows * roots, pivots[:rank] - 1


def _by_rows(data: Centred) -> Shortest | None:
    """None unless the rows are clearly independent, but for their centring."""
    width = max(256, _PANEL_ENTRIES // data.model.n_samples)
    panels = [slice(first, first + width) for first in range(0, data.model.n_features, width)]
    rows = partial(_weighted_rows, data)
    squares, vectors = np.linalg.eigh(sum(panel @ panel.T for panel in map(rows, panels)))
    lost = int(data.model.intercept)
    squares, vectors = squares[lost:], vectors[:, lost:]
    if not len(squares) or not squares[0] > _CLEAR * squares[-1]:
        return None

    def solve(targets: Array) -> Array:
        duals = targets @ vectors / squares @ vectors.T
        return np.hstack([duals @ rows(columns) for columns in panels])

    def residuals(coef: Array) -> Array:
        return targets - sum(coef[:, columns] @ rows(columns).T for columns in panels)

    targets = data.targets * np.sqrt(data.weights)
    coef = solve(targets)
    coef += solve(residuals(coef))  # Restores the digits that the products lost.
    # Independent rows are fitted exactly, so what is left is rounding, and no gap.
    points, values = (
        data.parameters(coef),
        np.square(residuals(coef)).sum(axis=1) / (2 * data.model._total_weight),
    )
    fits = [(x, value, 0.0) for x, value in zip(points, values.tolist(), strict=True)]
    return Shortest(points, len(squares), np.append(np.sqrt(squares[::-1]), [0.0] * lost), fits)


def _weighted_rows(data: Centred, columns: slice) -> Array:
    """Some columns of a dense X, centred, with each row times the root of its weight."""
    model = data.model
    rows = (
        model._matrix.values[slice(None) if model._rows is None else model._rows, columns]
        - data.means[columns]
    )
    if model._weights is not None:
        rows *= np.sqrt(data.weights)[:, None]
    return rows


def _by_svd(data: Centred) -> Shortest:
    targets = data.targets * np.sqrt(data.weights)
    coef, _, rank, values = np.linalg.lstsq(_weighted_rows(data, slice(None)), targets.T, _CUTOFF)
    return Shortest(data.parameters(coef.T), int(rank), values)


def _by_lsqr(data: Centred) -> Shortest:
    model, means, roots = data.model, data.means, np.sqrt(data.weights)
    design, d = model._design(), model.n_features

    def times(coef: Array) -> Array:
        return roots * design.multiply(np.append(coef, [-(means * coef).sum()] * model.intercept), 1)

    def transposed(residuals: Array) -> Array:
        sums = design.multiply_transposed(roots * residuals, 1)
        return sums[:d] - means * sums[-1]

    operator = LinearOperator((model.n_samples, d), times, transposed, dtype=float)
    coef = [
        lsqr(operator, target, atol=1e-12, btol=1e-12, iter_lim=2000)[0] for target in roots * data.targets
    ]
    return Shortest(data.parameters(np.array(coef)))
