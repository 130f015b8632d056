"""Least squares for any number of targets at once, from one matrix of products of X with itself."""

import math
import time

import numpy as np

from .._native import core
from .._scatter import RESOLUTION, ROUNDING
from .._validation import Array
from .._variant import variant
from ..along.from_sums import result_from_sums
from ..automatic.dual_ascent import SPARSE_DUAL_PASSES
from ..automatic.symptoms import STRONG_RIDGE, Symptoms
from ..methods import Newton, ProxNewton
from ..problems import LinearModel
from ..problems.costs import Costs
from ..result import Result
from ._centred import Centred, Fit

_LEAST_EIGENVALUE = 100 * RESOLUTION  # Of scaled products whose factor can still measure a gap.
# What it costs to fit one target alone, in passes, beside the columns' products and beside the rows'.
_TALL_PASSES, _WIDE_PASSES = 6, 20
_LASSO_PASSES = 10
_FAINTEST_SHARE = 1e-20  # Of the strongest penalty, for targets that share the rows' products.


def solve_ridge(models: list[LinearModel], tol: float, strengths: Array) -> list[Result] | None:
    """For penalties that are these shares of the strongest.

    None if another way is quicker, or if `tol` is beyond the digits of the products.
    """
    start, count, distinct = time.perf_counter(), len(models), set(strengths.tolist())
    models = [models[0]._compressed(), *models[1:]]
    costs = Costs(models[0])
    factors = count * _own_factor(models[0], costs) if count > 1 else 0
    is_sparse = models[0]._matrix.is_sparse
    apart = SPARSE_DUAL_PASSES * count if is_sparse else _WIDE_PASSES * max(count, 4) + factors
    is_kernel_quickest = costs.kernel < min(costs.newton, apart - (len(distinct) - 1) * costs.row_cholesky)
    if min(distinct) > _FAINTEST_SHARE and (is_kernel_quickest or (costs.newton == 0 and costs.has_few_rows)):
        fits = _by_rows(Centred(models), strengths / strengths[0], tol)
    elif len(distinct) == 1 and costs.scatter < _TALL_PASSES * count + factors:
        fits = _by_columns(Centred(models), tol)
    else:
        return None
    return results_within(tol, fits, start)


def _own_factor(model: LinearModel, costs: Costs) -> float:
    """What a target that is fitted apart is likely to spend on a factor, or on doing without."""
    if model._matrix.is_sparse or costs.best_factor[0] == math.inf:
        return 0
    symptoms = Symptoms(model)
    is_easy = (model._is_ridge and symptoms.weakness < STRONG_RIDGE) or symptoms.seems_uncorrelated
    return min(costs.best_factor[0], _WIDE_PASSES) if is_easy else costs.best_factor[0]


def solve_by_descent(models: list[LinearModel], tol: float, strengths: Array) -> list[Result | None]:
    """For penalties that are these shares of the strongest.

    A fit is None if a solver is quicker, or if `tol` is beyond the digits of the products.
    """
    start, count, model = time.perf_counter(), len(models), models[0]._compressed()
    cost, features = Costs(model).scatter, model.n_features
    is_worth_it = cost > 0 if count == 1 else model.n_samples * model._row_length >= 2 * features**2
    if not (is_worth_it and model.n_samples >= 2 * features and cost < _LASSO_PASSES * count):
        return [None] * count
    data, total = Centred([model, *models[1:]]), model._total_weight
    products, cross, sizes = (sums / total for sums in data.column_products())
    strongest = models[strengths.argmax()]
    l2, l1 = strongest._l2[:features], strongest._l1[:features]
    coef, values, gaps, rounds = core.gram_lasso(
        products,
        sizes,
        cross,
        data.target_squares,
        np.zeros(features),
        strengths,
        l2,
        l1,
        tol / 2,
        model._is_positive,
    )
    fits = data.fits(coef, values, gaps + data.rounding_errors(coef, sizes))
    seconds, method = (time.perf_counter() - start) / count, ProxNewton()
    return [
        result_from_sums(x, value, gap, steps, seconds, method) if gap < tol * value else None
        for (x, value, gap), steps in zip(fits, rounds.tolist(), strict=True)
    ]


def results_within(tol: float, fits: list[Fit] | None, start: float) -> list[Result] | None:
    """None unless every fit meets `tol`. They share the time since `start`."""
    if not fits or not all(gap < tol * value for _, value, gap in fits):
        return None
    seconds = (time.perf_counter() - start) / len(fits)
    first, values = result_from_sums(*fits[0], 1, seconds, Newton()), np.array([fit[1:2] for fit in fits])
    return [
        variant(first, x=x, fun=value, gap=gap / value, history=variant(first.history, value=column))
        for (x, value, gap), column in zip(fits, values, strict=True)
    ]


def _by_columns(data: Centred, tol: float) -> list[Fit]:
    products, cross, sizes = data.column_products()
    total = data.model._total_weight
    products.flat[:: len(sizes) + 1] += total * data.model.l2
    sizes = sizes + total * data.model.l2
    factor = core.Cholesky(products, sizes)
    if not (least := factor.least_eigenvalue()) > _LEAST_EIGENVALUE:
        return data.settled(np.zeros(cross.shape))
    coef = factor.solve(cross)
    values = (data.target_squares - (coef * cross).sum(axis=1) / total) / 2
    errors = data.rounding_errors(coef, sizes / total)
    if least < ROUNDING / tol or (errors >= tol * values).any():
        return data.corrected(coef, factor.solve)
    return data.fits(coef, values, errors)


def _by_rows(data: Centred, strengths: Array, tol: float) -> list[Fit]:
    """Solves the dual for these multiples of the first model's penalty. The gap bounds the duality gap."""
    l2, shares = data.l2, data.weights / data.model._total_weight
    system, loads = data.row_products(1 / l2), np.empty_like(data.targets)
    diagonal = system.diagonal().copy()
    for strength in set(strengths.tolist()):
        system.flat[:: len(shares) + 1] = diagonal + strength / shares
        chosen = strengths == strength
        loads[chosen] = core.Cholesky(system, system.diagonal()).solve(data.targets[chosen]) / shares
    coef = data.cross_products(loads)
    coef /= l2 * data.model._total_weight
    penalties, residuals = strengths * data.penalties(coef), strengths[:, None] * loads
    misfits = data.half_mean_squares(residuals)
    # Those are the true residuals but for rounding, so X is read again only if that might matter.
    reach = np.sqrt(np.abs(diagonal) + strengths.max() / shares) + np.sqrt((data.means**2 / l2).sum())
    noise = ROUNDING * np.sqrt((shares * reach**2).sum()) * (np.abs(loads) * (shares * reach)).sum(axis=1)
    gaps = noise * (np.sqrt(2 * misfits) + noise)
    if not (gaps < 0.01 * tol * (misfits + penalties)).all():
        measured = data.residuals(coef)
        misfits, gaps = data.half_mean_squares(measured), data.half_mean_squares(measured - residuals)
    values = misfits + penalties
    return data.fits(coef, values, gaps + ROUNDING * values)
