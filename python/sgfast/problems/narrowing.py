"""Leaving out the columns in which a sparse X stores nothing, as most of those of hashed features do."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._matrix import Matrix
from .._validation import Array
from .._variant import variant
from .base import Problem, Trait
from .linear import LinearModel

_FEWEST_FEATURES = 5000
_ENTRIES_PER_FEATURE = 20  # With more, the work on parameters is a small part of a pass.


@dataclass(frozen=True)
class Narrowing:
    """Translates to and from the models on some features. With no `matrix`, it changes nothing.

    Every method leaves an empty column's coefficient at 0, so the answer is the same.
    """

    whole: Any = None  # One of the models, for its shape.
    matrix: Matrix | None = None
    features: Any = None  # Increasing.

    @staticmethod
    def to_stored(model: LinearModel, also: Any) -> Narrowing:
        """Keeps the features that X stores and `also` those, unless that is most of them."""
        if not model._matrix.is_sparse:
            return Narrowing()
        matrix, features = model._matrix.narrowed(also, most=(model.n_features - 1) // 2)
        return Narrowing(model, matrix, features) if len(features) else Narrowing()

    @staticmethod
    def if_worthwhile(problem: Problem, method: Any, starts: Iterable[Array | None] = ()) -> Narrowing:
        """It keeps every feature that has a coefficient in one of the `starts`."""
        if not (isinstance(problem, LinearModel) and problem.n_features >= _FEWEST_FEATURES):
            return Narrowing()
        has_own_matrix = not isinstance(getattr(method, "preconditioner", None), str | None)
        if has_own_matrix or not (problem._has(Trait.LINEAR) and problem._matrix.is_sparse):
            return Narrowing()
        if (width := problem.n_features) < problem._matrix.values.size / _ENTRIES_PER_FEATURE:
            return Narrowing()
        tables = [x.reshape(-1, problem.n_outputs)[:width] for x in starts if x is not None]
        return Narrowing.to_stored(problem, features_in_use([table.T for table in tables]))

    def model[Model: Problem](self, whole: Model) -> Model:
        """For any model on the same X."""
        if self.matrix is None:
            return whole
        model: Any = variant(whole, _matrix=self.matrix, n_features=len(self.features))
        model._set_penalty(*(each[self.features] if np.ndim(each) else each for each in (model.l2, model.l1)))
        return model

    def narrow(self, x: Any) -> Any:
        """A flat vector of parameters, or None."""
        if self.matrix is None or x is None:
            return x
        return x.reshape(-1, self.whole.n_outputs)[self._columns].ravel()

    def widen(self, x: Array) -> Array:
        """The reverse, along the last axis."""
        if self.matrix is None:
            return x
        wide = np.zeros((*x.shape[:-1], self.whole.size))
        by_column = *x.shape[:-1], -1, self.whole.n_outputs
        wide.reshape(by_column)[..., self._columns, :] = x.reshape(by_column)
        return wide

    def widened[HasPoint](self, narrow: HasPoint) -> HasPoint:
        """A `Result` or a `State`, with a parameter for every feature."""
        found: Any = narrow
        return narrow if self.matrix is None else replace(found, x=self.widen(found.x))

    def callback(self, on_whole: Any) -> Any:
        return None if on_whole is None else lambda state: on_whole(self.widened(state))

    @property
    def _columns(self) -> Any:
        return np.append(self.features, -1) if self.whole.intercept else self.features


def features_in_use(coefs: Iterable[Array]) -> Any:
    """Those with a coefficient in any of these tables, which have a row for each output."""
    is_used: Any = False
    for coef in coefs:
        is_used = is_used | (coef != 0).any(axis=0)
    return np.flatnonzero(is_used)
