"""Least-squares models that differ only in their targets, and the products that they share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._native import core
from .._scatter import ROUNDING, centring_shift, net_targets, rounding_errors, row_weights
from .._strided import interleaved
from .._validation import EPSILON, Array
from .._variant import variant
from ..problems import LinearModel

SETTLED = 1e-12  # Residuals or gradients this small, beside their sources, end an iteration.
EQUAL_FITS = 1e-14  # Objectives that differ by no more than this share.

type Fit = tuple[Array, float, float]  # The parameters, the objective and the gap.
type Solve = Callable[[Array], Array]  # For a right side in each row.


class Sibling(LinearModel):
    """Its targets are a column of a table, and are copied out only if a solver needs them."""

    _table: Array
    _column: int

    @staticmethod
    def each_of(model: LinearModel, table: Array) -> list[LinearModel]:
        first = object.__new__(Sibling)
        vars(first).update(vars(model), _table=table)
        del first._y
        return [variant(first, _column=k) for k in range(table.shape[1])]

    @cached_property
    def _y(self) -> Array:  # type: ignore[override]
        return self._table[:, self._column].copy()


class Centred:
    """All the models of one fit, less the means that an intercept absorbs.

    Products are weighted by the sample weights as they were given. Only the first model's X is read.
    """

    def __init__(self, models: list[LinearModel]) -> None:
        self.model = model = models[0]
        self.count = len(models)
        self._design = model._matrix.design(True, model._rows)
        self.weights, self.l2 = row_weights(model), model._l2[: model.n_features]
        self._table = _target_table(models)
        moments = core.column_moments(core.Design(self._table, False), self.weights)
        self._target_means = moments.mean * model.intercept
        self.target_squares = _mean_squares(moments, model.intercept)

    @cached_property
    def targets(self) -> Array:
        """A row for each."""
        return (self._table - self._target_means).T

    @cached_property
    def _moments(self) -> Any:
        return self.model._objective().moments()

    @cached_property
    def means(self) -> Array:
        """Of the columns. `column_products` finds them without a pass of their own."""
        return self._moments.mean * self.model.intercept

    @property
    def column_sizes(self) -> Array:
        """Their mean squares."""
        return _mean_squares(self._moments, self.model.intercept)

    def parameters(self, coef: Array) -> Array:
        """Each row of coefficients, and then the intercept that suits it if there is one."""
        intercepts = self._target_means - (coef * self.means).sum(axis=1)
        return np.column_stack([coef, intercepts]) if self.model.intercept else coef

    def column_products(self) -> tuple[Array, Array, Array]:
        """X' X, y' X for each target, and the sums of squares that set their rounding errors."""
        shift, d = centring_shift(self.model), self.model.n_features
        sums = core.scatter(self._design, self.weights, np.append(shift, self._target_means), self._table)
        remaining = sums[d, :d] / sums[d, d] * self.model.intercept
        self.means, self._shift, self._sums = shift + remaining, shift, sums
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
        return self._rows_of(self._design.multiply_transposed(weighted.T.ravel(), len(targets)))

    def times(self, coef: Array) -> Array:
        return self._design.multiply(self._flat(coef), len(coef)).reshape(-1, len(coef)).T

    def gram_times(self, coef: Array) -> Array:
        return self._rows_of(core.gram_product(self._design, self.weights, self._flat(coef)))

    def residual_sums(self, coef: Array) -> tuple[Array, Array]:
        """The `cross_products` and the `half_mean_squares` of the residuals, in one pass."""
        parameters = self._flat(coef, self._target_means)
        products, squares = core.residual_sums(self._design, self.weights, parameters, self._table)
        return self._rows_of(products), squares / (2 * self.model._total_weight)

    def residuals(self, coef: Array) -> Array:
        return self.targets - self.times(coef)

    def half_mean_squares(self, residuals: Array) -> Array:
        return np.einsum("kn,kn,n->k", residuals, residuals, self.weights) / (2 * self.model._total_weight)

    def penalties(self, coef: Array) -> Array:
        return np.einsum("kj,kj,j->k", coef, coef, self.l2) / 2

    def rounding_errors(self, coef: Array, sizes: Array) -> Array:
        """Of values that come from `column_products`, given the mean squares of the columns."""
        # A sparse X is centred only after its products with y are taken.
        uncentred = np.sqrt(self.target_squares) * np.abs(coef * self.means).sum(axis=1)
        return rounding_errors(coef, sizes, self.target_squares) + ROUNDING * uncentred

    def corrected(self, coef: Array, solve: Solve) -> list[Fit]:
        """One Newton step on the rows themselves restores the digits that their products lost."""
        steps, values, gaps = self._newton_steps(coef, solve)
        return self.fits(coef + steps, values, gaps)

    @cached_property
    def factor_and_rank(self) -> tuple[Any, int | None]:
        """Of the Hessian, from the `column_products`. Only where it needed the rows too is the rank known."""
        size = self.model.size
        sums = self._sums[:size, :size] / self.model._total_weight
        return core.factor_sums(self.model._objective(), self._shift, sums)

    def solve(self, slopes: Array) -> Array:
        gradients = np.pad(slopes / self.model._total_weight, ((0, 0), (0, self.model.intercept)))
        return np.array(list(map(self.factor_and_rank[0].apply, gradients)))[:, : self.model.n_features]

    def settled(self, coef: Array) -> list[Fit]:
        """For columns that may depend on each other, where a needless step would wander among equal fits."""
        steps, values, gaps = self._newton_steps(coef, self.solve)
        if (gaps <= EQUAL_FITS * values).all():
            return self.fits(coef, values, gaps)
        return self.corrected(coef + steps, self.solve)

    def fits(self, coef: Array, values: Array, gaps: Array) -> list[Fit]:
        return list(zip(self.parameters(coef), values.tolist(), gaps.tolist(), strict=True))

    def _newton_steps(self, coef: Array, solve: Solve) -> tuple[Array, Array, Array]:
        """And the values and gaps before them."""
        (slopes, misfits), total = self.residual_sums(coef), self.model._total_weight
        slopes -= total * self.l2 * coef
        steps = solve(slopes)
        intercept_errors = EPSILON * np.abs(coef * self.means).sum(axis=1)
        gaps = (slopes * steps).sum(axis=1) / (2 * total) + intercept_errors**2
        return steps, misfits + self.penalties(coef), gaps

    def _flat(self, coef: Array, constants: Any = 0.0) -> Array:
        """Parameters for the uncentred design."""
        return np.vstack([coef.T, constants - np.einsum("kj,j->k", coef, self.means)]).ravel()

    def _rows_of(self, products: Array) -> Array:
        """Products with the centred columns, from those with the uncentred design."""
        table = products.reshape(len(self.means) + 1, -1)
        table[:-1] -= np.outer(self.means, table[-1])
        return table[:-1].T


def _target_table(models: list[LinearModel]) -> Array:
    if isinstance(models[0], Sibling):
        return models[0]._table
    columns = list(map(net_targets, models))
    return interleaved(columns) if len(columns) > 1 else columns[0][:, None]


def _mean_squares(moments: Any, is_centred: bool) -> Array:
    return moments.spread / moments.total + (0.0 if is_centred else moments.mean**2)
