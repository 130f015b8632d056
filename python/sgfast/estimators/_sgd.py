"""How the SGD estimators fit: in epochs over all the rows, or a chunk at a time."""

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split

from .. import losses
from .._driver import drive
from .._limits import Limits
from .._native import core
from .._threads import using_threads
from .._validation import Array, choice, integer, number
from .._watcher import Watcher
from ..methods import SGD
from ..methods.sgd import plan_sgd
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing, features_in_use
from ..result import Result, Status
from ..runs import Answer, Run, Settings, Verdict
from ..runs.stochastic import StochasticRun
from ..schedules import Polynomial
from ._base import IterationLimitWarning, LinearEstimator, mixed_penalty, parameters
from ._dead_zone import DeadZone
from ._reading import Data
from ._side_by_side import THREADED_WORK, Stop, side_by_side
from ._stream import Stream, objective_with
from .classifiers import l1_share

_ROWS_BETWEEN_CHECKS = 1500


class _Epochs(Run):
    """An SGD run that ends once epochs stop paying, and spends nothing on measuring its gap."""

    def __init__(
        self,
        inner: StochasticRun,
        objective: Any,
        watched: Any = None,
        interval: float = math.inf,
        tol: float = 0.0,
    ) -> None:
        """Every `interval` epochs it looks at `watched`. Both objectives are compiled."""
        super().__init__(inner.problem, inner.method, Settings(tol=0.0))
        self.inner, self.epoch_updates = inner, inner.epoch_updates
        self._objective, self._watched = objective, watched
        self._interval = self._next_check = interval
        self._best = watched.value(self.x) if interval < math.inf else math.inf
        self._least_gain = tol * self._best

    @property
    def x(self) -> Array:
        return self.inner.x

    @property
    def updates(self) -> int:
        return self.inner.updates

    @property
    def passes(self) -> float:
        return self.inner.passes

    def default_budget(self) -> tuple[float, float]:
        return self.inner.default_budget()

    def advance(self, max_updates: int, max_passes: float) -> None:
        self.inner.advance(max_updates, min(max_passes, self._next_check - self.passes))
        self.verdict = self.inner.verdict
        if self.verdict is None and self.passes >= self._next_check:
            self._next_check += self._interval
            previous, self._best = self._best, self._watched.value(self.x)
            if not previous - self._best > self._least_gain:
                self.verdict = Verdict(Status.STOPPED, f"{self._interval} epochs gained less than tol")

    def finish(self, verdict: Verdict) -> Answer:
        x = self.x
        return Answer(verdict, x, self._objective.value(x), math.nan)


def _new_streams(method: SGD, models: list[LinearModel], starts: list[Array | None]) -> list[Stream]:
    return [
        Stream({"iterate": model._start(Settings(start), textbook=method.step is not None)})
        for model, start in zip(models, starts, strict=True)
    ]


@parameters
class SGDEstimator(LinearEstimator):
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    epsilon: float = 0.1
    max_iter: int | None = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    learning_rate: str = "auto"
    eta0: float = 0.01
    power_t: float = 0.25
    average: bool | int | str = "auto"
    shuffle: bool = True  # Accepted from existing calls: rows are always shuffled.

    _stream_features = None  # Those that the streams hold, if not all.

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
    ) -> Self:
        """Run epochs until `n_iter_no_change` of them gain less than `tol` times the first objective."""
        with using_threads():
            self._check_parameters()
            data = self._read(X, y, sample_weight, offset)
            models = self._models(data)
            if coef_init is not None or intercept_init is not None:
                zeros = np.zeros((len(models), data.X.shape[1]))
                self.coef_: Any = zeros if coef_init is None else np.asarray(coef_init, np.float64)
                self.intercept_: Any = 0.0 if intercept_init is None else intercept_init
            starts = self._starts(models)
            narrowing = Narrowing.if_worthwhile(models[0], self._method, starts)
            models, starts = list(map(narrowing.model, models)), list(map(narrowing.narrow, starts))
            self._stream_features = narrowing.features
            if is_dask(X) or not isinstance(self._method, SGD | None):
                self._streams: list[Stream] = []
                results = self._solve_each(models, starts)
            else:
                results = self._fit_in_memory(models, starts)
            self._store(data, list(map(narrowing.widened, results)))
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no private class."""
        state = dict(super().__getstate__())
        if "_streams" in state:
            state["_streams"] = [vars(stream) for stream in self._streams]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_streams" in state:
            self._streams = [Stream(**stored) for stored in state["_streams"]]

    def _fit_in_memory(self, models: list[LinearModel], starts: list[Array | None]) -> list[Result]:
        method = self._sgd()
        self._streams = _new_streams(method, models, starts)
        moments, pairs = self._shared_moments(models), zip(models, self._streams, strict=True)
        jobs = [partial(self._run_epochs, method, *pair, moments, self._seed()) for pair in pairs]
        results = self._run_each(jobs, models[0])
        epochs = self._most_epochs
        if self.tol is not None and any(r.status is Status.LIMIT and r.n_passes >= epochs for r in results):
            message = f"{type(self).__name__} reached max_iter={epochs} while the objective was still falling"
            warnings.warn(message, IterationLimitWarning, stacklevel=3)
        return results

    @property
    def _most_epochs(self) -> int:
        return 1000 if self.max_iter is None else self.max_iter

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        with using_threads():
            self._check_parameters()
            if is_dask(X):
                raise TypeError("partial_fit takes one chunk that is in memory; give Dask input to fit")
            is_first = not hasattr(self, "coef_")
            data = self._read(X, y, sample_weight, offset, reset=is_first, is_chunk=True)
            if is_first or data.weights is None or data.weights.any():
                self._take_chunk(data)
        return self

    def _take_chunk(self, data: Data) -> None:
        method, models = self._sgd(), self._models(data)
        if not hasattr(self, "coef_"):
            self._streams = []
        narrowing = self._narrow_to_seen(models)
        models = list(map(narrowing.model, models))
        starts = self._starts(models, narrowing.features)
        self._streams = getattr(self, "_streams", None) or _new_streams(method, models, starts)
        moments = self._shared_moments(models)

        def run_epoch(model: LinearModel, stream: Stream, start: Any, seed: int, stop: Stop | None) -> Result:
            if start is not None and not np.array_equal(start, stream.x):  # Someone has assigned `coef_`.
                stream.state = {"iterate": start, "updates": stream.state.get("updates", 0)}
            run, objective = stream.next_run(method, model, moments, seed)
            return self._drive(_Epochs(run, objective), stream, Limits(passes=1), stop)

        parts = zip(models, self._streams, starts, strict=True)
        results = self._run_each([partial(run_epoch, *part, self._seed()) for part in parts], models[0])
        self._store(data, list(map(narrowing.widened, results)))

    def _narrow_to_seen(self, models: list[LinearModel]) -> Narrowing:
        """Hashed features are mostly never seen, so the streams hold only those that have been."""
        model, seen = models[0], self._stream_features
        if not getattr(self, "_streams", None):
            narrowing = Narrowing.if_worthwhile(model, self._method, self._starts(models))
        elif seen is None or np.shape(self.coef_)[-1] != model.n_features:  # `_starts` refuses the latter.
            return Narrowing()
        else:
            coef = self._coef_rows
            is_assigned = np.count_nonzero(coef != 0) > np.count_nonzero(coef.take(seen, axis=1) != 0)
            narrowing = Narrowing.to_stored(
                model, np.append(seen, features_in_use([coef])) if is_assigned else seen
            )
            features = np.arange(model.n_features) if narrowing.features is None else narrowing.features
            if len(features) > len(seen):
                is_seen = np.isin(features, seen, kind="table")
                for stream in self._streams:
                    stream.make_room(is_seen)
        self._stream_features = narrowing.features
        return narrowing

    def _shared_moments(self, models: list[LinearModel]) -> Any:
        """Those of the columns, if several classes weigh the rows alike."""
        is_shared = len(models) > 1 and getattr(self, "class_weight", None) is None
        return models[0]._objective().moments() if is_shared else None

    def _run_each(self, jobs: list[Any], model: LinearModel) -> list[Result]:
        """SGD is serial, but the classes are independent."""
        is_worth_threads = model._matrix.values.size + 10 * model.size > THREADED_WORK and not self.verbose
        return side_by_side(jobs) if is_worth_threads else [job(None) for job in jobs]

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        share = l1_share(self.penalty, self.l1_ratio)
        return (0.0, 0.0) if share is None else mixed_penalty(number("alpha", self.alpha), share)

    def _residual_loss(self, reach: float = 1.0) -> losses.Loss:
        match self.loss:
            case "squared_error":
                return losses.squared
            case "huber":
                return losses.Huber(number("epsilon", self.epsilon, strict=True))
        knee = 0.0 if self.loss == "epsilon_insensitive" else math.inf
        return DeadZone(True, number("epsilon", self.epsilon), knee, reach)

    def _sgd(self) -> SGD:
        if isinstance(self._method, SGD):
            return self._method
        if self._method is not None:
            raise ValueError(f"partial_fit needs a solver that is an SGD, not {type(self._method).__name__}")
        choice("learning_rate", self.learning_rate, ("auto", "optimal", "adaptive", "constant", "invscaling"))
        step: Any = None
        if self.learning_rate in ("constant", "invscaling"):
            step = number("eta0", self.eta0, strict=True)
            step = step if self.learning_rate == "constant" else Polynomial(step, self.power_t)
        return SGD(step, average=self.average if isinstance(self.average, str) else bool(self.average))

    def _run_epochs(
        self, method: SGD, model: LinearModel, stream: Stream, moments: Any, seed: int, stop: Stop | None
    ) -> Result:
        watched = model
        if self.early_stopping:
            share = number("validation_fraction", self.validation_fraction, strict=True, below=1)
            sides = train_test_split(np.arange(model.n_samples), test_size=share, random_state=seed % 2**32)
            model, watched = (model._with_rows(np.sort(rows)) for rows in sides)
            watched, moments = watched._with_penalty(0.0, 0.0), None
        objective = objective_with(model, moments)
        stream.absorb(model, objective)
        plan = plan_sgd(method, model, objective, stream.x)
        run = plan.run(model, Settings(seed=seed), objective, core.StochasticState(**stream.state))

        interval, tol = math.inf, 0.0
        if self.tol is not None:
            patience = integer("n_iter_no_change", self.n_iter_no_change)
            interval, tol = max(patience, _ROWS_BETWEEN_CHECKS // model.n_samples), number("tol", self.tol)
        limits = Limits.checked(model, None, self._most_epochs, self.max_time)
        return self._drive(_Epochs(run, objective, watched._objective(), interval, tol), stream, limits, stop)

    def _drive(self, run: _Epochs, stream: Stream, limits: Limits | None, stop: Stop | None = None) -> Result:
        result = drive(run, limits, Watcher(callback=stop, progress=bool(self.verbose)))
        if result.status is Status.DIVERGED:
            raise ValueError(f"{result.message}: lower eta0, or use learning_rate='auto'")
        stream.keep(run.inner.solver.state())
        return result

    def _store(self, data: Data, results: list[Result]) -> None:
        super()._store(data, results)
        self.t_ = results[0].n_iter + 1.0
