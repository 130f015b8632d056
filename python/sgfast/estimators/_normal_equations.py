"""Least squares for any number of targets at once, from one matrix of products of X with itself."""

import time
from functools import cached_property
from typing import Any

import numpy as np

from .._native import core
from .._path import result_from_sums
from .._scatter import RESOLUTION, ROUNDING, centring_shift, net_targets, row_weights
from .._strided import interleaved
from .._validation import Array
from .._variant import variant
from ..automatic.dual_ascent import SPARSE_DUAL_PASSES
from ..methods import Newton, ProxNewton
from ..problems import LinearModel
from ..problems.costs import Costs
from ..result import Result

type Fit = tuple[Array, float, float]  # The parameters, the objective and the gap.

_LEAST_EIGENVALUE = 100 * RESOLUTION  # Of scaled products whose factor can still measure a gap.
# What it costs to fit one target alone, in passes, beside the columns' products and beside the rows'.
_TALL_PASSES, _WIDE_PASSES = 6, 20
_LASSO_PASSES = 10


class Centred:
    """Models that differ only in their targets, less the means that an intercept absorbs.

    Products are weighted by the sample weights as they were given. Each target is a row of `targets`.
    Only the first model's X is read.
    """

    def __init__(self, models: list[LinearModel]) -> None:
        self.model = model = models[0]
        self._design = model._matrix.design(True, model._rows)
        self.weights, self.l2 = row_weights(model), model._l2[: model.n_features]
        self.targets = interleaved([net_targets(each) for each in models]).T
        self.target_means = (
            model.intercept * np.einsum("kn,n->k", self.targets, self.weights) / model._total_weight
        )
        self.targets -= self.target_means[:, None]

    @cached_property
    def _moments(self) -> Any:
        return self.model._objective().moments()

    @cached_property
    def means(self) -> Array:
        """Of the columns. `column_products` finds them without a pass of their own."""
        return self._moments.mean * self.model.intercept

    def parameters(self, coef: Array) -> Array:
        """Each row of coefficients, and then the intercept that suits it if there is one."""
        intercepts = self.target_means - (coef * self.means).sum(axis=1)
        return np.column_stack([coef, intercepts]) if self.model.intercept else coef

    def column_products(self) -> tuple[Array, Array, Array]:
        """X' X, y' X for each target, and the sums of squares that set their rounding errors."""
        shift, d = centring_shift(self.model), self.model.n_features
        sums = core.scatter(self._design, self.weights, shift, self.targets.T)
        remaining = sums[d, :d] / sums[d, d] * self.model.intercept
        self.means = shift + remaining
        centred = np.outer(-remaining, sums[:, d]).T
        centred += sums[:, :d]
        return centred[:d], centred[d + 1 :], sums.diagonal()[:d]

    def row_products(self, scales: Array) -> Array:
        """The lower triangle of X diag(scales) X'."""
        shift = core.centring_shift(self._moments) * self.model.intercept
        products = core.row_gram(self._design, shift, scales)
        if (remaining := self.means - shift).any():
            overlaps = self._design.multiply(np.append(scales * remaining, 0.0), 1)
            overlaps -= (scales * remaining * (shift + remaining / 2)).sum()
            products -= overlaps
            products -= overlaps[:, None]
        return products

    def cross_products(self, targets: Array) -> Array:
        weighted = targets if self.model._weights is None else targets * self.weights
        sums = self._design.multiply_transposed(weighted.T.ravel(), len(targets))
        table = sums.reshape(-1, len(targets))
        return table[:-1].T - np.outer(table[-1], self.means)

    def times(self, coef: Array) -> Array:
        table = np.vstack([coef.T, -(coef * self.means).sum(axis=1)])
        return self.model._matrix.times(table, self.model._rows).T

    def residuals(self, coef: Array) -> Array:
        return self.targets - self.times(coef)

    def half_mean_squares(self, residuals: Array) -> Array:
        return np.einsum("kn,kn,n->k", residuals, residuals, self.weights) / (2 * self.model._total_weight)

    def values(self, coef: Array, residuals: Array) -> Array:
        return self.half_mean_squares(residuals) + np.einsum("kj,kj,j->k", coef, coef, self.l2) / 2

    def rounding_errors(self, coef: Array, sizes: Array, squares: Array) -> Array:
        """Of values that come from products, given the mean squares of the columns and of the targets."""
        deviations = np.sqrt(squares)
        terms = (np.abs(coef) * np.sqrt(sizes)).sum(axis=1) + deviations
        # A sparse X is centred only after its products with y are taken.
        return ROUNDING * (terms**2 + deviations * np.abs(coef * self.means).sum(axis=1))

    def corrected(self, coef: Array, factor: Any) -> list[Fit]:
        """One Newton step on the rows themselves restores the digits that their products lost."""
        residuals, total = self.residuals(coef), self.model._total_weight
        cross = self.cross_products(residuals) - total * self.l2 * coef
        steps = factor.solve(cross)
        values, gaps = self.values(coef, residuals), (cross * steps).sum(axis=1) / (2 * total)
        return list(zip(self.parameters(coef + steps), values.tolist(), gaps.tolist(), strict=True))


def solve_ridge(models: list[LinearModel], tol: float) -> list[Result] | None:
    """None if fitting the models apart is quicker, or if `tol` is beyond the digits of the products."""
    start, count = time.perf_counter(), len(models)
    models = [models[0]._compressed(), *models[1:]]
    costs = Costs(models[0])
    apart = SPARSE_DUAL_PASSES * count if models[0]._matrix.is_sparse else _WIDE_PASSES * max(count, 4)
    if costs.kernel < min(costs.newton, apart) or (costs.newton == 0 and costs.has_few_rows):
        fits = _by_rows(Centred(models))
    elif costs.scatter < _TALL_PASSES * count:
        fits = _by_columns(Centred(models), tol)
    else:
        return None
    return results_within(tol, fits, start)


def solve_by_descent(models: list[LinearModel], tol: float, strengths: Array) -> list[Result | None]:
    """For penalties that are these multiples of the first's.

    A fit is None if a solver is quicker, or if `tol` is beyond the digits of the products.
    """
    start, count, model = time.perf_counter(), len(models), models[0]._compressed()
    cost, features = Costs(model).scatter, model.n_features
    is_worth_it = cost > 0 if count == 1 else model.n_samples * model._row_length >= 2 * features**2
    if not (is_worth_it and model.n_samples >= 2 * features and cost < _LASSO_PASSES * count):
        return [None] * count
    data, total = Centred([model, *models[1:]]), model._total_weight
    products, cross, sizes = (sums / total for sums in data.column_products())
    squares = 2 * data.half_mean_squares(data.targets)
    coef, values, gaps, rounds = core.gram_lasso(
        products, sizes, cross, squares, strengths, data.l2, model._l1[:features], tol / 2, False
    )
    gaps = gaps + data.rounding_errors(coef, sizes, squares)
    seconds, method = (time.perf_counter() - start) / count, ProxNewton()
    return [
        result_from_sums(x, value, gap, steps, seconds, method) if gap < tol * value else None
        for x, value, gap, steps in zip(
            data.parameters(coef), values.tolist(), gaps.tolist(), rounds.tolist(), strict=True
        )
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
        return []
    coef = factor.solve(cross)
    null_values = data.half_mean_squares(data.targets)
    values = null_values - (coef * cross).sum(axis=1) / (2 * total)
    errors = data.rounding_errors(coef, sizes / total, 2 * null_values)
    if least < ROUNDING / tol or (errors >= tol * values).any():
        return data.corrected(coef, factor)
    return list(zip(data.parameters(coef), values.tolist(), errors.tolist(), strict=True))


def _by_rows(data: Centred) -> list[Fit]:
    """Solves the dual, which has one unknown for each row. The gap is the duality gap."""
    l2, shares = data.l2, data.weights / data.model._total_weight
    system = data.row_products(1 / l2)
    system.flat[:: len(shares) + 1] += 1 / shares
    misfits = core.Cholesky(system, system.diagonal()).solve(data.targets) / shares
    coef = data.cross_products(misfits) / (l2 * data.model._total_weight)
    residuals = data.residuals(coef)
    values = data.values(coef, residuals)
    gaps = data.half_mean_squares(residuals - misfits) + ROUNDING * values
    return list(zip(data.parameters(coef), values.tolist(), gaps.tolist(), strict=True))
