"""How the SGD estimators learn from a chunk of rows at a time."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._limits import Limits
from .._native import core
from .._threads import using_threads
from .._validation import Array
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing, features_in_use
from ..result import Result
from ._base import parameters
from ._reading import Data
from ._sgd import SGDEstimator
from ._side_by_side import Stop
from ._stream import Stream

_ON_DEMAND = "coef_", "intercept_", "result_"
_ONE_EPOCH = Limits(passes=1)


class _Chunk(NamedTuple):
    results: list[Result]  # One for each stream, without x.
    outputs: list[int]
    width: int
    intercept: bool


@parameters
class ChunkEstimator(SGDEstimator):
    """A chunk of sparse rows needs few coefficients, so the public ones are built only when they are read."""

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
        return (
            super()._coefficients(features)
            if self._unread is None
            else self._streamed(self._unread, features)
        )

    def _streamed(self, chunk: _Chunk, features: Any = None) -> tuple[Array, Array]:
        """As `_coefficients`, from the streams."""

        def rows(places: Any) -> Array:
            return np.vstack(
                [each.table(k, places).T for each, k in zip(self._streams, chunk.outputs, strict=True)]
            )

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

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        with using_threads():
            self._check_parameters()
            if is_dask(X):
                raise TypeError("partial_fit takes one chunk that is in memory; give Dask input to fit")
            is_first = not self.__sklearn_is_fitted__()
            data = self._read(X, y, sample_weight, offset, reset=is_first, is_chunk=True)
            if is_first:
                self._streams = []
            if is_first or data.weights is None or data.weights.any():
                self._take_chunk(data)
        return self

    def _take_chunk(self, data: Data) -> None:
        method = self._sgd()
        models = self._grouped_models(data) or self._models(data)
        is_steady = (
            self._unread is not None and self._streams_suit(models) and len(self._streams) == len(models)
        )
        if not is_steady and self._latest is not None:
            self._publish()
        if self._streams and not self._streams_suit(models):
            self._streams = []
        narrowing = self._narrow_to_seen(models)
        models = list(map(narrowing.model, models))
        if not is_steady:
            self._align_streams(method, models)
        moments = self._shared_moments(models)

        def run_epoch(model: LinearModel, stream: Stream, seed: int, stop: Stop | None) -> Result:
            return stream.next_run(method, model, moments, seed).result(_ONE_EPOCH, stop, bool(self.verbose))

        pairs = zip(models, self._streams, strict=True)
        jobs = [partial(run_epoch, *pair, self._seed()) for pair in pairs]
        # Only a step of the user's own can blow up, which must not cost what was learnt before.
        before = self._streams if method.step is None else [stream.copy() for stream in self._streams]
        try:
            results = self._run_each(jobs, models[0])
        except ValueError:
            self._streams = before
            raise
        for name in _ON_DEMAND:
            self.__dict__.pop(name, None)
        self._latest = _Chunk(
            results, [model.n_outputs for model in models], data.X.shape[1], self.fit_intercept
        )
        self.n_iter_, self.t_ = 1, results[0].n_iter + 1.0

    def _publish(self) -> None:
        """Before the streams are replaced."""
        self.__dict__.update(coef_=self.coef_, intercept_=self.intercept_, _latest=None)

    def _streams_suit(self, models: list[LinearModel]) -> bool:
        """They do not once `coef_` has been given another shape, or `fit_intercept` has been changed."""
        model, seen, held = models[0], self._stream_features, len(self._streams[0].moments.mean)
        entries = (held + model.intercept) * sum(each.n_outputs for each in models)
        has_features = held == model.n_features if seen is None else seen[-1] < model.n_features
        return has_features and entries == sum(len(stream.state.iterate) for stream in self._streams)

    def _align_streams(self, method: Any, models: list[LinearModel]) -> None:
        """One for each model, at the coefficients that the user sees, and may have assigned."""
        streams = self._streams
        starts: list[Any] = self._starts(models, self._stream_features)
        if not streams:
            self._streams = [Stream.starting(method, *pair) for pair in zip(models, starts, strict=True)]
        elif len(streams) != len(models):
            self._streams = list(map(streams[0].moved_to, starts))
        else:
            self._streams = [
                stream if np.array_equal(start, stream.state.x) else stream.moved_to(start)
                for stream, start in zip(streams, starts, strict=True)
            ]

    def _narrow_to_seen(self, models: list[LinearModel]) -> Narrowing:
        """Hashed features are mostly never seen, so the streams hold only those that have been."""
        model, seen = models[0], self._stream_features
        if not self._streams:
            narrowing = Narrowing.if_worthwhile(model, self._method, self._starts(models))
        elif seen is None or self._coef_shape[-1] != model.n_features:  # `_starts` refuses the latter.
            return Narrowing()
        else:
            narrowing = Narrowing.to_stored(model, self._with_assigned(seen))
            features = np.arange(model.n_features) if narrowing.features is None else narrowing.features
            for stream in self._streams if len(features) > len(seen) else ():
                outputs = len(stream.state.iterate) // (len(seen) + model.intercept)
                core.make_room(stream.state, stream.moments, seen, features, outputs)
        self._stream_features = narrowing.features
        return narrowing

    def _with_assigned(self, seen: Any) -> Any:
        """Adds the features to which the user has given a coefficient."""
        if self._unread is not None:
            return seen
        coef = self._coefficients(None)[0]
        is_assigned = np.count_nonzero(coef != 0) > np.count_nonzero(coef.take(seen, axis=1) != 0)
        return np.append(seen, features_in_use([coef])) if is_assigned else seen
