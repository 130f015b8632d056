"""The shortest least-squares solution, which scikit-learn returns when the data allows many."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr
from threadpoolctl import ThreadpoolController

from .._native import core
from .._scatter import RESOLUTION, centring_shift
from .._validation import Array
from ..problems import LinearModel
from ..problems.costs import Costs
from ._centred import SETTLED, Centred, Fit, Solve
from ._probing import shortest_by_probing

_WIDEST_SPECTRUM = 200  # Of a sparse X. Beyond it, singular values would cost more than the fit.
_FEW_PASSES, _MOST_ITERATIONS, _MOST_STEPS = 50, 2000, 30
_LARGEST_COPY = 30_000_000  # Entries of a sparse X that is made dense.
_ROW_RIDGE = 1e-10  # Of the rows' mean square.
_CUTOFF = 1e-11  # Of the largest singular value.
_DROWNING = 1e5  # A column's mean square, over the sum for all but the largest columns.
_SVD_ERROR = 1e-14  # In the residuals, over the lengths of X and of the coefficients.
_CLEAR = 1e-10  # An eigenvalue above this share of the largest gives a singular value to six digits.

_thread_pools, _changing_limits = cache(ThreadpoolController), Lock()


@contextmanager
def _quiet_blas(size: int | None = None) -> Iterator[None]:
    """At middling sizes its threads gain nothing, and then spin for long enough to halve the core's speed."""
    if size is not None and not 50 < size <= 1000:
        yield
        return
    with _changing_limits, _thread_pools().limit(limits=1, user_api="blas"):
        yield


class Shortest(NamedTuple):
    """A solver that starts from one of `points` restores its lost digits, and hardly lengthens it."""

    points: Array | list[Array]
    rank: int | None = None
    singular_values: Array | None = None
    fits: list[Fit] | None = None  # Where the points have been measured, and may need no solver.
    is_settled: bool = False  # Whether a solver's factor would add few digits, at great cost.
    factor: Any = None  # Of the Hessian, if it has been made already.


def shortest_solutions(models: list[LinearModel]) -> Shortest:
    """For models that differ only in their targets."""
    model = models[0]
    if model._matrix.is_sparse and model.n_features > _WIDEST_SPECTRUM:
        return _of_sparse(Centred(models))
    if model._matrix.is_sparse or model.n_samples > model.n_features:
        return _by_columns(Centred([model._compressed(), *models[1:]]))
    data = Centred(models)
    return _by_rows(data) or _by_svd(data)


def _of_sparse(data: Centred) -> Shortest:
    """Iterations get about the time that a factor would take."""
    costs, count = Costs(data.model), data.count
    if (factor := costs.newton * costs.slowdown) > _FEW_PASSES * math.sqrt(count):
        with _quiet_blas():
            if probed := shortest_by_probing(data, max(factor, 2 * costs.newton) / math.sqrt(count)):
                return Shortest(data.parameters(probed[0]), probed[1], is_settled=True)
    if costs.newton < _FEW_PASSES * count:
        return _by_elimination(data)
    if costs.row_factor < costs.newton:
        attempt = _by_lsqr(data, int(min(1.5 * costs.row_factor / count + _FEW_PASSES, _MOST_ITERATIONS)))
        if found := attempt if attempt.is_settled else _by_row_factor(data):
            return found
        rows, features = data.model.n_samples, data.model.n_features
        if rows * features <= _LARGEST_COPY and (features > 2 * rows or costs.newton == math.inf):
            return _by_svd(data)
    is_last_resort = costs.newton == math.inf
    iterations = min(min(3, 8 / count) * costs.newton, _MOST_ITERATIONS)
    attempt = _by_lsqr(data, int(iterations), is_last_resort)
    return attempt if attempt.is_settled or is_last_resort else _by_elimination(data)


def _by_columns(data: Centred) -> Shortest:
    products, cross, sizes = data.column_products()
    with _quiet_blas(len(sizes)):
        squares = linalg.eigvalsh(products, check_finite=False)[::-1]
        known = np.sqrt(squares[squares > max(_CLEAR * squares[0], RESOLUTION * sizes.max())])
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

    with _quiet_blas(len(others)):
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


def _row_products(data: Centred, left_out: Any = slice(0)) -> Array:
    scales = np.ones(data.model.n_features)
    scales[left_out] = 0
    products = data.row_products(scales)
    if data.model._weights is not None:
        products *= np.sqrt(data.weights)
        products *= np.sqrt(data.weights)[:, None]
    return products


def _by_rows(data: Centred) -> Shortest | None:
    """None unless the rows are clearly independent, but for their centring."""
    roots, lost = np.sqrt(data.weights), int(data.model.intercept)
    sizes, most = data.column_sizes, len(roots) // 4 + 1
    large = np.flatnonzero(sizes > _DROWNING * np.partition(sizes, -most)[:-most].sum())
    products = _row_products(data, large)
    with _quiet_blas(len(roots)):
        squares = linalg.eigvalsh(products, check_finite=False)[lost:]
    if not len(squares) or not squares[0] > _CLEAR * squares[-1]:
        return None
    if lost:  # Centred targets have no part along the direction that this fills in.
        products += np.outer(roots, roots * (squares.mean() / data.model._total_weight))
    factor = core.Cholesky(products, products.diagonal())
    singular_values = np.sqrt(squares[::-1])

    def solve(targets: Array) -> Array:
        return data.cross_products(factor.solve(targets * roots) / roots)

    if len(large):
        solve, singular_values = _beside_large_columns(data, factor, large)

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


def _beside_large_columns(data: Centred, factor: Any, large: Any) -> tuple[Solve, Array]:
    """The shortest exact fit, and the singular values, from a factor K that leaves out the columns B.

    Their coefficients b minimise |b|^2 + (y - B b)' inverse(K) (y - B b).
    """
    roots, lost = np.sqrt(data.weights), int(data.model.intercept)
    columns = (_dense_rows(data.model, large) - data.means[large]).T * roots
    images = factor.solve(columns)
    with _quiet_blas(len(roots)):
        system = np.eye(len(large)) + images @ columns.T
        units = np.sqrt(np.outer(system.diagonal(), system.diagonal()))
        gains = linalg.pinvh(system / units, rtol=_CLEAR) / units @ images
        lower = factor.lower()
        lower -= lost * np.outer(roots / data.model._total_weight, roots @ lower)
        singular_values = linalg.svdvals(np.vstack([columns, lower.T]))[: len(roots) - lost]

    def solve(targets: Array) -> Array:
        own = np.einsum("kn,jn->kj", targets * roots, gains)
        coef = data.cross_products(
            factor.solve(targets * roots - np.einsum("kj,jn->kn", own, columns)) / roots
        )
        coef[:, large] = own
        return coef

    return solve, singular_values


def _dense_rows(model: LinearModel, features: Any = slice(None)) -> Array:
    rows = model._matrix.as_array()[:, features][slice(None) if model._rows is None else model._rows]
    return rows.toarray() if model._matrix.is_sparse else rows


def _by_row_factor(data: Centred) -> Shortest | None:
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


def _by_svd(data: Centred) -> Shortest:
    roots, rows = np.sqrt(data.weights), _dense_rows(data.model) - data.means
    rows *= roots[:, None]
    with _quiet_blas(min(rows.shape)):
        coef, _, rank, values = np.linalg.lstsq(rows, (data.targets * roots).T, _CUTOFF)
    return Shortest(data.parameters(coef.T), int(rank), values)


def _by_lsqr(data: Centred, iterations: int, is_last_resort: bool = False) -> Shortest:
    """Unless it is the last resort, it gives up at the first target that does not settle."""
    roots, d = np.sqrt(data.weights), data.model.n_features

    def times(coef: Array) -> Array:
        return roots * data.times(coef[None])[0]

    def transposed(residuals: Array) -> Array:
        return data.cross_products(residuals[None] / roots)[0]

    operator = LinearOperator((len(roots), d), times, transposed, dtype=float)
    coef, is_settled = np.zeros((data.count, d)), True
    with _quiet_blas():
        for x, y in zip(coef, roots * data.targets, strict=True):
            x[:], reason, *_ = lsqr(operator, y, atol=SETTLED, btol=SETTLED, iter_lim=iterations)
            if reason == 1:  # An exact fit, which is owed its last digits.
                x += lsqr(operator, y - times(x), atol=1e-6, btol=1e-5, iter_lim=iterations)[0]
            is_settled = is_settled and reason <= 2
            if not (is_settled or is_last_resort):
                break
    return Shortest(data.parameters(coef), is_settled=is_settled)
