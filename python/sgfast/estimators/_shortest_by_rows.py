"""The shortest least-squares solution for wide X, as a combination of its rows."""

from typing import Any

import numpy as np
from scipy import linalg

from .._native import core
from .._validation import Array
from ..problems import LinearModel
from ..problems.row_space import drowning_columns
from ._centred import SETTLED, Centred, Solve
from ._shortest import CLEAR, Shortest, quiet_blas

_MOST_STEPS = 30
_ROW_RIDGE = 1e-10  # Of the rows' mean square.
_CUTOFF = 1e-11  # Of the largest singular value.
_DROWNING = 1e5  # A column's mean square, over the sum for all but the largest columns.
_SVD_ERROR = 1e-14  # In the residuals, over the lengths of X and of the coefficients.


def _row_products(data: Centred, left_out: Any = slice(0)) -> Array:
    scales = np.ones(data.model.n_features)
    scales[left_out] = 0
    products = data.row_products(scales)
    if data.model._weights is not None:
        products *= np.sqrt(data.weights)
        products *= np.sqrt(data.weights)[:, None]
    return products


def by_rows(data: Centred) -> Shortest | None:
    """None unless the rows are clearly independent, but for their centring."""
    roots, lost = np.sqrt(data.weights), int(data.model.intercept)
    large = drowning_columns(data.column_sizes, len(roots) // 4 + 1, _DROWNING)
    products = _row_products(data, large)
    with quiet_blas(len(roots)):
        squares = linalg.eigvalsh(products, check_finite=False)[lost:]
    if not len(squares) or not squares[0] > CLEAR * squares[-1]:
        return None
    if lost:  # Centred targets have no part along the direction that this fills in.
        products += np.outer(roots, roots * (squares.mean() / data.model._total_weight))
    factor = core.Cholesky(products, products.diagonal())

    def combine_rows(targets: Array) -> Array:
        return data.cross_products(factor.solve(targets * roots) / roots)

    solve: Solve = combine_rows
    singular_values = np.sqrt(squares[::-1])
    if len(large):
        solve, singular_values = _beside_large_columns(data, factor, combine_rows, large)
    coef = solve(data.targets)
    residuals = data.residuals(coef)
    # Corrections restore the digits that the products lost. Several targets need only those of an SVD.
    enough = _SVD_ERROR**2 * squares[-1] / data.model._total_weight * np.einsum("kj,kj->k", coef, coef)
    if data.count == 1 or (data.half_mean_squares(residuals) > enough).any():
        for _ in range(1 if squares[0] > 1e-6 * squares[-1] else 2):
            coef += solve(residuals)
            residuals = data.residuals(coef)
    # Independent rows are fitted exactly, so what is left is rounding, and no gap.
    fits = data.fits(coef, data.half_mean_squares(residuals), np.zeros(data.count))
    return Shortest([fit[0] for fit in fits], len(squares), np.append(singular_values, [0.0] * lost), fits)


def _beside_large_columns(data: Centred, factor: Any, combine_rows: Solve, large: Any) -> tuple[Solve, Array]:
    """The shortest exact fit, and the singular values, from a factor K that leaves out the columns B.

    Their coefficients b minimise |b|^2 + (y - B b)' inverse(K) (y - B b).
    """
    roots, lost = np.sqrt(data.weights), int(data.model.intercept)
    columns = (_dense_rows(data.model, large) - data.means[large]).T * roots
    images = factor.solve(columns)
    with quiet_blas(len(roots)):
        system = np.eye(len(large)) + images @ columns.T
        units = np.sqrt(np.outer(system.diagonal(), system.diagonal()))
        gains = linalg.pinvh(system / units, rtol=CLEAR) / units @ images
        lower = factor.lower()
        lower -= lost * np.outer(roots / data.model._total_weight, roots @ lower)
        singular_values = linalg.svdvals(np.vstack([columns, lower.T]))[: len(roots) - lost]

    def solve(targets: Array) -> Array:
        own = np.einsum("kn,jn->kj", targets * roots, gains)
        coef = combine_rows(targets - np.einsum("kj,jn->kn", own, columns) / roots)
        coef[:, large] = own
        return coef

    return solve, singular_values


def _dense_rows(model: LinearModel, features: Any = slice(None)) -> Array:
    rows = model._matrix.as_array()[:, features][slice(None) if model._rows is None else model._rows]
    return rows.toarray() if model._matrix.is_sparse else rows


def by_row_factor(data: Centred) -> Shortest | None:
    """For rows that may depend on each other; None if some do so only nearly.

    With K = X X', steps X' inverse(K)^2 X g stay among the rows, and a ridge in K does not move their end.
    """
    roots = np.sqrt(data.weights)
    products = _row_products(data)
    sizes = np.full(len(roots), products.diagonal().mean())
    products.flat[:: len(roots) + 1] += _ROW_RIDGE * sizes
    factor = core.Cholesky(products, sizes)
    coef, last = np.zeros((data.count, data.model.n_features)), np.full(data.count, np.inf)
    for _ in range(_MOST_STEPS):
        images = roots * data.times(data.residual_sums(coef)[0])
        steps = data.cross_products(factor.solve(factor.solve(images)) / roots)
        lengths = np.square(steps).sum(axis=1)
        if not (is_closing := lengths < last / 2).any():
            break
        coef[is_closing] += steps[is_closing]
        last = np.where(is_closing, lengths, 0)

    (cross, misfit), start = data.residual_sums(coef), data.target_squares / 2
    slopes = np.square(cross).sum(axis=1) / (2 * data.model._total_weight)
    is_settled = (misfit <= SETTLED**2 * start) | (slopes <= SETTLED**2 * sizes.sum() * misfit)
    return Shortest(data.parameters(coef), is_settled=True) if is_settled.all() else None


def by_svd(data: Centred) -> Shortest:
    roots, rows = np.sqrt(data.weights), _dense_rows(data.model) - data.means
    rows *= roots[:, None]
    with quiet_blas(min(rows.shape)):
        coef, _, rank, values = np.linalg.lstsq(rows, (data.targets * roots).T, _CUTOFF)
    return Shortest(data.parameters(coef.T), int(rank), values)
