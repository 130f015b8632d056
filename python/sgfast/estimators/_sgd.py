"""How the SGD estimators fit: to the optimum, or in epochs over all the rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.model_selection import train_test_split

from .. import losses
from .._driver import warn
from .._limits import Limits
from .._threads import using_threads
from .._validation import Array, choice, integer, number
from ..methods import SGD
from ..methods.sgd import plan_sgd
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing
from ..result import Result, Status
from ..schedules import Polynomial
from ._against_rest import by_class
from ._base import IterationLimitWarning, LinearEstimator, mixed_penalty, parameters
from ._dead_zone import DeadZone
from ._epochs import Epochs
from ._reading import Data
from ._side_by_side import Stop, side_by_side
from ._stream import Stream, objective_with
from .classifiers import l1_share

_ROWS_BETWEEN_CHECKS = 1500
_THREADED_WORK = 200_000
_USUAL_EPOCHS, _USUAL_PATIENCE = 1000, 5


def _scored(result: Result, model: LinearModel) -> Result:
    value = model._objective().value(result.x)
    return replace(result, fun=value, history=replace(result.history, value=np.array([value])))


@parameters
class SGDEstimator(LinearEstimator):
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    epsilon: float = 0.1
    max_iter: int | None = _USUAL_EPOCHS
    tol: float | None = 1e-3
    n_iter_no_change: int = _USUAL_PATIENCE
    early_stopping: bool = False
    validation_fraction: float = 0.1
    learning_rate: str = "auto"
    eta0: float = 0.01
    power_t: float = 0.25
    average: bool | int | str = "auto"
    shuffle: bool = True  # Accepted from existing calls: rows are always shuffled.

    _streams = cast(Sequence[Stream], ())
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
        """Reach a relative gap of `tol` by the quickest method, unless some parameter asks for SGD's epochs.

        Those go on until `n_iter_no_change` of them gain less than `tol` times the first objective.
        """
        with using_threads():
            self._check_parameters()
            data = self._read(X, y, sample_weight, offset)
            models = self._models(data)
            if coef_init is not None or intercept_init is not None:
                zeros = np.zeros((len(models), data.X.shape[1]))
                self.coef_: Any = zeros if coef_init is None else np.asarray(coef_init, np.float64)
                self.intercept_: Any = 0.0 if intercept_init is None else intercept_init
            self._end_streams()
            takes_epochs = not is_dask(X) and self._takes_epochs(models[0])
            groups = self._grouped_models(data) if takes_epochs else []
            narrowing = Narrowing.if_worthwhile(models[0], self._method, self._starts(models))
            self._stream_features = narrowing.features
            models, groups = list(map(narrowing.model, models)), list(map(narrowing.model, groups))
            starts = self._starts(groups or models, narrowing.features)
            if takes_epochs:
                results = by_class(self._fit_in_epochs(groups or models, starts), models[0].size)
                results = list(map(_scored, results, models, strict=True))
            else:
                results = self._solve_each(models, starts)
                self._streams = [] if is_dask(X) else [Stream.after_optimum(models[0])]
            self._store(data, list(map(narrowing.widened, results)))
            self.t_ = 1.0 + (results[0].n_iter if takes_epochs else self.n_iter_ * models[0].n_samples)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no private class."""
        state = dict(super().__getstate__())
        if "_streams" in state:
            state["_streams"] = [stream.plain() for stream in self._streams]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_streams" in state:
            self._streams = [Stream.from_plain(**stored) for stored in state["_streams"]]

    def _end_streams(self) -> None:
        self._streams = []

    def _grouped_models(self, data: Data) -> list[LinearModel]:
        """Models that each stand for several of `_models`, or none if those are better fitted apart."""
        return []

    def _takes_epochs(self, model: LinearModel) -> bool:
        """Whether a parameter speaks of steps or epochs, or no other method suits the model."""
        if self._method is not None:
            return isinstance(self._method, SGD)
        is_left_to_us = (
            self._sgd() == SGD()
            and self.tol
            and self._most_epochs >= _USUAL_EPOCHS
            and self.n_iter_no_change == _USUAL_PATIENCE
            and not self.early_stopping
        )
        # Without a penalty, it is SGD's early end that keeps the coefficients finite and small. The hinge
        # with l1 is a linear programme, which can take a hundred times as long.
        loss = model.loss
        has_rival = not model._has_l1 if loss == losses.hinge else loss.is_smooth and loss.is_convex
        return not (is_left_to_us and has_rival) or model._is_unpenalised

    def _fit_in_epochs(self, models: list[LinearModel], starts: list[Array | None]) -> list[Result]:
        method = self._sgd()
        streams = [Stream.starting(method, *pair) for pair in zip(models, starts, strict=True)]
        moments, pairs = self._shared_moments(models), zip(models, streams, strict=True)
        jobs = [partial(self._run_epochs, method, *pair, moments, self._seed()) for pair in pairs]
        results, self._streams = self._run_each(jobs, models[0]), streams
        epochs = self._most_epochs
        if self.tol is not None and any(r.status is Status.LIMIT and r.n_passes >= epochs for r in results):
            message = f"{type(self).__name__} reached max_iter={epochs} while the objective was still falling"
            warn(message, IterationLimitWarning)
        return results

    @property
    def _most_epochs(self) -> int:
        return _USUAL_EPOCHS if self.max_iter is None else self.max_iter

    @property
    def _iteration_limit(self) -> int | None:
        """The default is meant for SGD's epochs, and any other method has a limit of its own."""
        return None if self.max_iter == _USUAL_EPOCHS else self.max_iter

    def _shared_moments(self, models: list[LinearModel]) -> Any:
        """Those of the columns, if several classes weigh the rows alike."""
        is_shared = len(models) > 1 and getattr(self, "class_weight", None) is None
        return models[0]._objective().moments() if is_shared else None

    def _run_each(self, jobs: list[Any], model: LinearModel) -> list[Result]:
        """SGD is serial, but the classes are independent."""
        work = model._matrix.values.size * model.n_outputs + 10 * model.size
        is_worth_threads = work > _THREADED_WORK and not self.verbose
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
        plan = plan_sgd(method, model, objective, stream.state.x)
        run = Epochs(model, plan.method, plan.feed(model, seed, objective, stream.state))
        if self.tol is not None:
            patience = integer("n_iter_no_change", self.n_iter_no_change)
            interval = max(patience, _ROWS_BETWEEN_CHECKS // model.n_samples)
            run.stop_once_idle(watched._objective(), interval, number("tol", self.tol))
        limits = Limits.checked(model, None, self._most_epochs, self.max_time)
        result = run.result(limits, stop, bool(self.verbose))
        return replace(result, x=stream.state.x)
