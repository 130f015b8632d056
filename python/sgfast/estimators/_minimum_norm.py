"""The shortest least-squares solution, which scikit-learn returns when the data allows many."""

import math
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr

from .._native import core
from .._scatter import RESOLUTION, centring_shift
from .._validation import Array
from ..problems import LinearModel
from ..problems.costs import Costs
from ._centred import SETTLED, Centred
from ._probing import shortest_by_probing
from ._shortest import CLEAR, Shortest, quiet_blas
from ._shortest_by_rows import by_row_factor, by_rows, by_svd

_WIDEST_SPECTRUM = 200  # Of a sparse X. Beyond it, singular values would cost more than the fit.
_FEW_PASSES, _MOST_ITERATIONS = 50, 2000
_LARGEST_COPY = 30_000_000  # Entries of a sparse X that is made dense.


def shortest_solutions(models: list[LinearModel]) -> Shortest:
    """For models that differ only in their targets."""
    model = models[0]
    if model._matrix.is_sparse and model.n_features > _WIDEST_SPECTRUM:
        return _of_sparse(Centred(models))
    if model._matrix.is_sparse or model.n_samples > model.n_features:
        return _by_columns(Centred([model._compressed(), *models[1:]]))
    data = Centred(models)
    return by_rows(data) or by_svd(data)


def _of_sparse(data: Centred) -> Shortest:
    """Iterations get about the time that a factor would take."""
    costs, count = Costs(data.model), data.count
    if (factor := costs.newton * costs.slowdown) > _FEW_PASSES * math.sqrt(count):
        with quiet_blas():
            if probed := shortest_by_probing(data, max(factor, 2 * costs.newton) / math.sqrt(count)):
                return Shortest(data.parameters(probed[0]), probed[1], is_settled=True)
    if costs.newton < _FEW_PASSES * count:
        return _by_elimination(data)
    if costs.row_factor < costs.newton:
        attempt = _by_lsqr(data, int(min(1.5 * costs.row_factor / count + _FEW_PASSES, _MOST_ITERATIONS)))
        if found := attempt if attempt.is_settled else by_row_factor(data):
            return found
        rows, features = data.model.n_samples, data.model.n_features
        if rows * features <= _LARGEST_COPY and (features > 2 * rows or costs.newton == math.inf):
            return by_svd(data)
    is_last_resort = costs.newton == math.inf
    iterations = min(min(3, 8 / count) * costs.newton, _MOST_ITERATIONS)
    attempt = _by_lsqr(data, int(iterations), is_last_resort)
    return attempt if attempt.is_settled or is_last_resort else _by_elimination(data)


def _by_columns(data: Centred) -> Shortest:
    products, cross, sizes = data.column_products()
    with quiet_blas(len(sizes)):
        squares = linalg.eigvalsh(products, check_finite=False)[::-1]
        known = np.sqrt(squares[squares > max(CLEAR * squares[0], RESOLUTION * sizes.max())])
        is_clear = len(known) == len(sizes)
        pivoted = None if is_clear else _by_pivoting(products, cross, sizes, known)
    # A correction for all targets is as accurate as an SVD, and far quicker than a solver for each.
    if is_clear and data.count > 1:
        solve = core.Cholesky(products, sizes).solve
        coef = solve(cross)
        return Shortest(data.parameters(coef), len(sizes), known, data.corrected(coef, solve))
    coef, rank, values = pivoted or (data.solve(cross), len(sizes), known)
    fits = data.settled(coef) if data.count > 1 else None
    factor, finer_rank = data.factor_and_rank
    return Shortest(
        data.parameters(coef), finer_rank or rank, values[: data.model.n_samples], fits, factor=factor
    )


def _by_pivoting(products: Array, cross: Array, sizes: Array, known: Array) -> tuple[Array, int, Array]:
    """Coefficients, rank and singular values, of which the largest are `known`, for dependent columns."""
    rows, leading = _square_root(products, sizes)
    coef, singular_values = np.zeros(cross.shape), np.zeros(len(sizes))
    if len(rows):
        targets = linalg.solve_triangular(rows[:, leading], cross[:, leading].T, trans="T")
        driver = "gelsy" if len(known) == len(rows) else "gelsd"  # The latter is an SVD.
        coef.T[:], _, _, values = linalg.lstsq(
            rows, targets, np.finfo(float).eps * len(sizes), lapack_driver=driver
        )
        singular_values[: len(rows)] = known if values is None else values
    return coef, len(rows), singular_values


def _by_elimination(data: Centred) -> Shortest:
    """For a sparse X: any solution, less its part along the directions that change no prediction."""
    model, d = data.model, data.model.n_features
    shift = centring_shift(model)
    first, products, border, diagonal = core.bordered_gram(model._design(), data.weights, shift)
    levels = np.arange(first, first + len(diagonal))
    others = np.delete(np.arange(model.size), levels)
    sizes = np.where(diagonal > 0, diagonal, np.inf)  # An empty level stays at 0.
    slopes = border / sizes  # Of each level's solution, against the others.

    with quiet_blas(len(others)):
        rows, leading = _square_root(products - slopes @ border.T, products.diagonal())
        spare = np.setdiff1d(np.flatnonzero(products.diagonal()), leading)
        triangle = rows[:, leading]

        def completed(reduced: Array, free: Any, loads: Any) -> Array:
            """Columns of coefficients, given the spare ones and the levels' own solutions."""
            table = np.zeros((model.size, reduced.shape[1]))
            table[others[leading]], table[others[spare]] = linalg.solve_triangular(triangle, reduced), free
            table[levels] = loads - slopes.T @ table[others]
            return table[:d]

        null = linalg.qr(completed(-rows[:, spare], np.eye(len(spare)), 0), mode="economic")[0]

        def solve(coef: Array) -> Array:
            """The step to the solution."""
            cross = np.pad(data.residual_sums(coef)[0], ((0, 0), (0, model.intercept))).T
            reduced = linalg.solve_triangular(
                triangle, (cross[others] - slopes @ cross[levels])[leading], "T"
            )
            step = completed(reduced, 0, cross[levels] / sizes[:, None])
            return (step - null @ (null.T @ step)).T

        coef, is_settled = solve(np.zeros((data.count, d))), False
        if len(coef) > 1:  # One correction for all may spare each target's solver a factor of its own.
            coef += (step := solve(coef))
            is_settled = bool((np.square(step).sum(axis=1) <= SETTLED * np.square(coef).sum(axis=1)).all())
    rank = len(rows) + int(np.count_nonzero(diagonal)) - model.intercept
    return Shortest(data.parameters(coef), rank, is_settled=is_settled)


def _square_root(products: Array, sizes: Array) -> tuple[Array, Any]:
    """Rows R with R' R = `products`, as few as its rank, and the columns in which R is upper triangular."""
    roots = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(products / np.outer(roots, roots), tol=RESOLUTION)
    rows = np.empty((rank, len(roots)))
    rows[:, pivots - 1] = np.triu(factor[:rank])
    return rows * roots, pivots[:rank] - 1


def _by_lsqr(data: Centred, iterations: int, is_last_resort: bool = False) -> Shortest:
    """Unless it is the last resort, it gives up at the first target that does not settle."""
    roots, d = np.sqrt(data.weights), data.model.n_features

    def times(coef: Array) -> Array:
        return roots * data.times(coef[None])[0]

    def transposed(residuals: Array) -> Array:
        return data.cross_products(residuals[None] / roots)[0]

    operator = LinearOperator((len(roots), d), times, transposed, dtype=float)
    coef, is_settled = np.zeros((data.count, d)), True
    with quiet_blas():
        for x, y in zip(coef, roots * data.targets, strict=True):
            x[:], reason, *_ = lsqr(operator, y, atol=SETTLED, btol=SETTLED, iter_lim=iterations)
            if reason == 1:  # An exact fit, which is owed its last digits.
                x += lsqr(operator, y - times(x), atol=1e-6, btol=1e-5, iter_lim=iterations)[0]
            is_settled = is_settled and reason <= 2
            if not (is_settled or is_last_resort):
                break
    return Shortest(data.parameters(coef), is_settled=is_settled)
