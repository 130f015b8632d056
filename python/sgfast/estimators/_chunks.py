"""How the SGD estimators learn from a chunk of rows at a time."""

from functools import partial
from typing import Any, Self

import numpy as np

from .._limits import Limits
from .._native import core
from .._threads import using_threads
from ..methods import SGD
from ..methods.sgd import averaging
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing, features_in_use
from ..result import Result
from ._base import parameters
from ._on_demand import OnDemandEstimator
from ._reading import Data
from ._side_by_side import Stop
from ._stream import Stream

_ONE_EPOCH = Limits(passes=1)


@parameters
class ChunkEstimator(OnDemandEstimator):
    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        with using_threads():
            self._check_parameters()
            if is_dask(X):
                raise TypeError("partial_fit takes one chunk that is in memory; give Dask input to fit")
            is_first = not self.__sklearn_is_fitted__()
            data = self._read(X, y, sample_weight, offset, reset=is_first, is_chunk=True)
            if is_first:
                self._end_streams()
            if is_first or data.weights is None or data.weights.any():
                self._take_chunk(data)
        return self

    def _take_chunk(self, data: Data) -> None:
        method = self._sgd()
        models = self._grouped_models(data) or self._models(data)
        if self._streams and not self._streams_suit(models):
            self._end_streams()
        if self._unread is None or len(self._streams) != len(models):
            self._detach()
        narrowing = self._narrow_to_seen(models)
        models = list(map(narrowing.model, models))
        if self._unread is None:
            self._align_streams(method, models, self._starts(models, narrowing.features))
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
        self._store_chunk(results, models, data.X.shape[1])

    def _streams_suit(self, models: list[LinearModel]) -> bool:
        """They do not once `coef_` has been given another shape, or `fit_intercept` has been changed."""
        model, seen, held = models[0], self._stream_features, len(self._streams[0].moments.mean)
        entries = (held + model.intercept) * sum(each.n_outputs for each in models)
        if seen is None:
            has_features = held == model.n_features
        else:
            has_features = held == len(seen) and seen[-1] < model.n_features
        return has_features and sum(len(stream.state.iterate) for stream in self._streams) in (0, entries)

    def _align_streams(self, method: SGD, models: list[LinearModel], starts: list[Any]) -> None:
        """One for each model, at the coefficients that the user sees, and may have assigned."""
        streams = self._streams
        if not streams:
            self._streams = [Stream.starting(method, *pair) for pair in zip(models, starts, strict=True)]
        elif not streams[0].has_iterate:
            self._streams = [streams[0].settled_at(start, averaging(method, models[0])) for start in starts]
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
            self._stream_features = narrowing.features
            return narrowing
        if seen is None or self._coef_shape[-1] != model.n_features:  # `_starts` refuses the latter.
            return Narrowing()
        narrowing = Narrowing.to_stored(model, self._with_assigned(seen))
        features = np.arange(model.n_features) if narrowing.features is None else narrowing.features
        parts = [(stream.state, stream.moments) for stream in self._streams]
        try:
            core.make_room(parts, seen, features, model.intercept)
        finally:  # Ctrl-C must not come between the two.
            self._stream_features = narrowing.features
        return narrowing

    def _with_assigned(self, seen: Any) -> Any:
        """Adds the features to which the user has given a coefficient."""
        if self._unread is not None:
            return seen
        coef = self._coefficients(None)[0]
        is_assigned = np.count_nonzero(coef != 0) > np.count_nonzero(coef.take(seen, axis=1) != 0)
        return np.append(seen, features_in_use([coef])) if is_assigned else seen
