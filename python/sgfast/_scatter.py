"""Sums of squares and products, which hold all that least squares needs to know of its rows."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._native import core
from ._validation import Array
from .problems import LinearModel

RESOLUTION = 1e-13  # The share of a sum of squares that is lost in the rounding of its terms.
ROUNDING = 0.01 * RESOLUTION  # The error of a value that is computed from such sums, over its terms.
# Whatever the order of the rows, the mean of every 17th lies within 4 standard deviations of the whole's.
_STRIDE = 17


def centring_shift(model: LinearModel) -> Array:
    """About the column means that can be removed without filling in a sparse X; 0 without an intercept."""
    if not model.intercept:
        return np.zeros(model.n_features)
    if model._weights is None and not model._matrix.is_sparse and model.n_samples > 64 * _STRIDE:
        model = model._with_rows(np.arange(0, model.n_samples, _STRIDE))
    return core.centring_shift(model._objective().moments())


def row_weights(model: LinearModel) -> Array:
    """The sample weights as they were given."""
    return np.ones(model.n_samples) if model._weights is None else model._weights * model._total_weight


def net_targets(model: LinearModel) -> Array:
    return model._y if model._offset is None else model._y - model._offset


def rounding_errors(coef: Array, sizes: Array, squares: Any) -> Array:
    """Of values that come from products, given the mean squares of the columns and of the targets."""
    return ROUNDING * ((np.abs(coef) * np.sqrt(sizes)).sum(axis=1) + np.sqrt(squares)) ** 2


def leading_count(flags: Any) -> int:
    """How many are true before the first that is not."""
    return int(np.logical_and.accumulate(flags).sum())


class ScatterPath(NamedTuple):
    """An entry or a row for each fit, and the time that they took in all."""

    x: Array
    values: Array
    gaps: Array
    rounds: Any
    seconds: float


@dataclass(frozen=True)
class Scatter:
    """The weighted products among the columns [X, y - offset] - origin and, last, a column of ones.

    Scatters about one origin add and subtract as their rows do.
    """

    sums: Array
    origin: Array
    intercept: bool
    sizes: Array  # The sums of squares that set the rounding error of `sums`.

    @staticmethod
    def origin_for(model: LinearModel) -> Array:
        y = net_targets(model)
        mean = y.mean() if model._weights is None else (model._weights * y).sum()
        return np.append(centring_shift(model), model.intercept * mean)

    @staticmethod
    def of(model: LinearModel, origin: Array | None = None) -> Scatter:
        origin = Scatter.origin_for(model) if origin is None else origin
        weights, y, d = row_weights(model), net_targets(model), model.n_features
        gram = core.scatter(model._matrix.design(True, model._rows), weights, origin, y[:, None])
        squares = (weights * np.square(y - origin[-1])).sum()
        sums, cross = np.empty((d + 2, d + 2)), gram[-1]
        sums[:d, :d] = gram[:d, :d]
        sums[d] = sums[:, d] = np.concatenate([cross[:d], [squares], cross[d:]])
        sums[-1] = sums[:, -1] = np.concatenate([gram[d, :d], cross[d:], gram[d, d:]])
        return Scatter(sums, origin, model.intercept, sums.diagonal()[:-1].copy())

    def __add__(self, other: Scatter) -> Scatter:
        return Scatter(self.sums + other.sums, self.origin, self.intercept, self.sizes + other.sizes)

    def __sub__(self, other: Scatter) -> Scatter:
        return Scatter(self.sums - other.sums, self.origin, self.intercept, self.sizes)

    @property
    def total(self) -> float:
        return float(self.sums[-1, -1])

    def mean_products(self) -> Array:
        """Among [X, y], about their means if there is an intercept to absorb those."""
        means = self.sums[-1, :-1] / self.total * self.intercept
        products = np.outer(-self.total * means, means)
        products += self.sums[:-1, :-1]
        products /= self.total
        return products

    def path(
        self, x0: Array, strengths: Array, l2: Array, l1: Array, tol: float, is_positive: bool
    ) -> ScatterPath:
        """The least-squares fits under each multiple of a penalty, for as long as the sums can meet `tol`."""
        start, sizes = time.perf_counter(), self.sizes / self.total
        products = self.mean_products()
        coef, values, gaps, rounds = core.gram_lasso(
            products[:-1, :-1].T,
            sizes[:-1],
            products[-1:, :-1],
            products[-1:, -1],
            x0,
            strengths,
            l2,
            l1,
            tol / 2,
            is_positive,
        )
        gaps = gaps + rounding_errors(coef, sizes[:-1], sizes[-1])
        if self.intercept:
            means = self.origin + self.sums[-1, :-1] / self.total
            coef = np.column_stack([coef, means[-1] - (coef * means[:-1]).sum(axis=1)])
        count = leading_count(gaps < tol * values)
        seconds = time.perf_counter() - start
        return ScatterPath(coef[:count], values[:count], gaps[:count], rounds[:count], seconds)

    def mean_squares(self, points: Array) -> Array:
        """The mean squared residual of each row of parameters."""
        terms = np.empty((len(self.sums), len(points)))
        terms[:-2], terms[-2] = points.T[: len(terms) - 2], -1
        terms[-1] = self.intercept * points[:, -1] + np.einsum("j,jk->k", self.origin, terms[:-1])
        images = core.Design(self.sums, False).multiply(terms.ravel(), len(points)).reshape(terms.shape)
        return np.maximum((images * terms).sum(axis=0), 0.0) / self.total
