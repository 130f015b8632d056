"""The fitted attributes after `partial_fit`, which stay in the streams until they are read."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin

from .._validation import Array
from ..problems import LinearModel
from ..result import Result
from ._base import parameters
from ._reading import Data
from ._sgd import SGDEstimator

_ON_DEMAND = "coef_", "intercept_", "result_"


class _Chunk(NamedTuple):
    results: list[Result]  # One for each stream, without x.
    outputs: list[int]
    width: int
    intercept: bool


@parameters
class OnDemandEstimator(SGDEstimator):
    """For hashed features, building `coef_` would cost several times what learning from a chunk does."""

    _latest = None  # A `_Chunk`, if the last call was `partial_fit`.

    @cached_property
    def coef_(self) -> Any:
        chunk = self._require("coef_")
        return np.ascontiguousarray(self._streamed(chunk)[0]).reshape(self._shape_after(chunk))

    @cached_property
    def intercept_(self) -> Any:
        return self._streamed(self._require("intercept_"), np.empty(0, np.intp))[1]

    @cached_property
    def result_(self) -> Any:  # type: ignore[override]
        chunk = self._require("result_")
        coef, intercepts = self._streamed(chunk)
        points = iter(np.column_stack([coef, intercepts]) if chunk.intercept else coef)
        runs = zip(chunk.results, chunk.outputs, strict=True)
        results = [replace(result, x=next(points)) for result, outputs in runs for _ in range(outputs)]
        return results[0] if len(results) == 1 else results

    def __sklearn_is_fitted__(self) -> bool:
        return self._latest is not None or "coef_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.pop("_latest", None) is not None:
            state |= {name: getattr(self, name) for name in _ON_DEMAND}
        return state

    def _require(self, attribute: str) -> _Chunk:
        if self._latest is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {attribute!r}")
        return self._latest

    @property
    def _unread(self) -> _Chunk | None:
        """The latest chunk, unless the user may have changed its coefficients."""
        return None if "coef_" in vars(self) or "intercept_" in vars(self) else self._latest

    def _shape_after(self, chunk: _Chunk) -> tuple[int, ...]:
        return (sum(chunk.outputs), chunk.width) if isinstance(self, ClassifierMixin) else (chunk.width,)

    @property
    def _coef_shape(self) -> tuple[int, ...]:
        return super()._coef_shape if self._unread is None else self._shape_after(self._unread)

    def _coefficients(self, features: Any) -> tuple[Array, Any]:
        chunk = self._unread
        return super()._coefficients(features) if chunk is None else self._streamed(chunk, features)

    def _streamed(self, chunk: _Chunk, features: Any = None) -> tuple[Array, Array]:
        """As `_coefficients`, from the streams."""

        def rows(places: Any) -> Array:
            pairs = zip(self._streams, chunk.outputs, strict=True)
            return np.vstack([stream.table(outputs, places).T for stream, outputs in pairs])

        seen = self._stream_features
        intercepts = rows(slice(-1, None))[:, 0] if chunk.intercept else np.zeros(sum(chunk.outputs))
        if seen is None:
            return rows(slice(chunk.width) if features is None else features), intercepts
        if features is not None:
            places = np.minimum(np.searchsorted(seen, features), len(seen) - 1)
            return rows(places) * (seen[places] == features), intercepts
        coef = np.zeros((len(intercepts), chunk.width))
        coef[:, seen] = rows(slice(len(seen)))
        return coef, intercepts

    def _forget(self) -> None:
        super()._forget()
        self.__dict__.pop("_latest", None)

    def _store(self, data: Data, results: list[Result]) -> None:
        self._forget()
        super()._store(data, results)

    def _end_streams(self) -> None:
        self._detach()
        super()._end_streams()

    def _detach(self) -> None:
        """Build the coefficients now, before the streams are replaced."""
        if self._latest is not None:
            self.__dict__.update(coef_=self.coef_, intercept_=self.intercept_, _latest=None)

    def _store_chunk(self, results: list[Result], models: list[LinearModel], width: int) -> None:
        for name in _ON_DEMAND:
            self.__dict__.pop(name, None)
        self._latest = _Chunk(results, [model.n_outputs for model in models], width, self.fit_intercept)
        self.n_iter_, self.t_ = 1, results[0].n_iter + 1.0
