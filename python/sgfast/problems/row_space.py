"""A ridge model with far more features than rows, as the same model on one feature for each row."""

from typing import Any

import numpy as np

from .._matrix import Matrix
from .._native import core
from .._scatter import RESOLUTION
from .._validation import Array
from .._variant import variant
from .base import Trait
from .costs import Costs
from .linear import LinearModel

_PASSES_OF_A_FIT = 20  # The fewest that are likely, on X itself.
_DROWNING = 30  # A column's sum of squares, over that of all but the largest columns.


class RowSpace:
    """The optimal weights are a combination of the rows, so X matters only through the rows' products.

    Their Cholesky factor has the same products, and stands in for X. It is taken a little too large, by more
    than their rounding, which can only lower the optimum. Columns that would drown the rest stay beside it.
    """

    def __init__(self, whole: LinearModel) -> None:
        rows, moments = whole.n_samples, whole._objective().moments()
        self._whole, self._shift, self._scales = whole, whole.intercept * moments.mean, _scales(whole)
        sizes = self._scales * (moments.spread + (moments.mean - self._shift) ** 2)
        self._kept = drowning_columns(sizes, rows, _DROWNING)
        self._scales[self._kept] = self._shift[self._kept] = 0

        products = core.row_gram(whole._design(), self._shift, self._scales)
        # Centred rows depend on each other. A constant feature mends that, and is 0 at the optimum.
        self._constant = whole.intercept * products.diagonal().mean() / rows
        products += self._constant
        self._excess = RESOLUTION * products.diagonal()
        products.flat[:: rows + 1] += self._excess
        self._factor = core.Cholesky(products, products.diagonal())
        kept = whole._matrix.values[:, self._kept][slice(None) if whole._rows is None else whole._rows]
        values = np.column_stack([self._factor.lower(), kept])
        self._matrix = Matrix(values.shape, np.ascontiguousarray(values))

    def serves(self, model: LinearModel) -> bool:
        """Whether the model has the same rows, and a multiple of the same penalty."""
        whole = self._whole
        has_rows = model._matrix is whole._matrix and model._rows is whole._rows
        return has_rows and np.allclose(_scales(model), _scales(whole), rtol=1e-14, atol=0)

    def model(self, whole: LinearModel) -> LinearModel:
        model = variant(whole, _matrix=self._matrix, _rows=None, n_features=self._matrix.shape[1])
        l2 = whole._l2[: whole.n_features]
        model._set_penalty(np.append(np.full(whole.n_samples, l2.min()), l2[self._kept]), 0.0)
        return model

    def reduced(self, x: Array, outputs: int) -> Array:
        """The parameters that predict as those of a whole model do."""
        table, features = x.reshape(-1, outputs), len(self._shift)
        pooled = table[:features] * (self._scales > 0)[:, None]
        centred = np.vstack([pooled, -np.einsum("j,jk->k", self._shift, pooled)])
        loads = self._factor.solve(self._whole._matrix.times(centred, self._whole._rows).T)
        coef = self._matrix.design(False).multiply_transposed(loads.T.ravel(), outputs).reshape(-1, outputs)
        coef[self._whole.n_samples :] = table[self._kept]
        return np.append(coef, table[features:] + np.einsum("j,jk->k", self._shift, table[:features]))

    def lifted(self, x: Array, outputs: int) -> Array:
        """The reverse of `reduced`."""
        table, (rows, features) = x.reshape(-1, outputs), self._matrix.shape
        pooled = np.vstack([table[:rows], np.zeros((features - rows + 1, outputs))])
        loads = self._factor.solve(self._matrix.times(pooled).T)
        loads += self._factor.solve(self._excess * loads)  # X must also predict what the excess did.
        design = self._whole._matrix.design(True, self._whole._rows)
        sums = design.multiply_transposed(loads.T.ravel(), outputs).reshape(-1, outputs)
        coef = self._scales[:, None] * (sums[:-1] - np.outer(self._shift, sums[-1]))
        coef[self._kept] = table[rows:features]
        intercepts = table[features:] + self._constant * sums[-1] - np.einsum("j,jk->k", self._shift, coef)
        return np.append(coef, intercepts)


def drowning_columns(sizes: Array, most: int, ratio: float) -> Any:
    """Those whose size exceeds `ratio` times the sum for all but the `most` largest."""
    return np.flatnonzero(sizes > ratio * np.partition(sizes, -most)[:-most].sum())


def _scales(model: LinearModel) -> Array:
    l2 = model._l2[: model.n_features]
    return l2.min() / l2


def row_space_reaches(tol: float | None) -> bool:
    return tol is None or tol > 1e-12


def with_row_space(models: list[LinearModel], fits: int, tol: float | None) -> list[LinearModel]:
    """Models on one X, holding a `RowSpace` if so many fits of them would repay it."""
    if fits < 2 or not row_space_reaches(tol) or not models[0]._has(Trait.LINEAR):
        return models
    if Costs(models[0]._compressed()).row_space >= _PASSES_OF_A_FIT * fits:
        return models
    space = RowSpace(models[0])
    return [variant(model, _row_space=space) for model in models]
