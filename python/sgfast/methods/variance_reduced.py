"""Stochastic methods that converge linearly on a finite sum."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native import core
from .._validation import Array, choice, integer, number
from ..problems import LinearModel
from ..problems.base import Problem, Trait
from ..runs import DEFAULT_TOL, Run, Settings
from ..runs.feed import Feed
from ..runs.monitored import MonitoredRun
from ..runs.stochastic import StochasticRun
from .base import Method
from .preconditioners import check_preconditioner, is_named, preconditioner_needs
from .sgd import SGD, mean_curvature, row_metric
from .stochastic import call_work, first_value, row_work

_PIECE_WORK = 2e7  # Multiply-adds in one call of the core.
_DEFAULT_EPOCHS = 2000
_DEFAULT_UPDATES = 2e7  # Small data gets more epochs.


@dataclass(frozen=True)
class _VarianceReduced(Method):
    step: float | None = None
    preconditioner: Any = "auto"

    def __post_init__(self) -> None:
        if self.step is not None:
            number("step", self.step, strict=True)

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        method = self
        if is_named(self.preconditioner, "auto"):
            method = replace(self, preconditioner="diagonal" if self.step is None else None)
        return _VarianceReducedRun(problem, method, settings)


@dataclass(frozen=True)
class SAGA(_VarianceReduced):
    """Stochastic gradient, corrected by a table of every row's latest gradient. l1 is a proximal step.

    Args:
        step: A constant. By default it comes from the rows' smoothness, and halves if the objective rises.
        preconditioner: None or "diagonal". "auto" is None if a step is given, and "diagonal" otherwise.
    """

    needs = (Trait.LINEAR, Trait.SMOOTH)

    def __post_init__(self) -> None:
        super().__post_init__()
        choice("preconditioner", self.preconditioner, ("auto", None, "diagonal"))


@dataclass(frozen=True)
class SVRG(_VarianceReduced):
    """Stochastic gradient, corrected by the full gradient at the start of each epoch.

    Args:
        step: As for `SAGA`.
        preconditioner: As for `SGD`. Anything but None or "diagonal" costs O(d^2) an update.
        batch_size: More than 1 costs O(d) an update, but calls the user's own function less often.
    """

    batch_size: int = 1

    needs = (Trait.ROWS, Trait.SMOOTH)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_preconditioner(self.preconditioner)
        integer("batch_size", self.batch_size, most=2**31)

    def _needs(self) -> tuple[Trait, ...]:
        batch_needs = (Trait.NO_L1,) if self.batch_size > 1 else ()
        return self.needs + preconditioner_needs(self.preconditioner) + batch_needs

    def _run(self, problem: Problem, settings: Settings) -> Run:
        is_plain = self.batch_size == 1 and is_named(self.preconditioner, "auto", None, "diagonal")
        if is_plain and isinstance(problem, LinearModel):
            return super()._run(problem, settings)
        return _AnchoredRun(problem, self, settings)


class _VarianceReducedRun(MonitoredRun):
    problem: LinearModel
    method: _VarianceReduced

    def __init__(self, problem: LinearModel, method: _VarianceReduced, settings: Settings) -> None:
        super().__init__(
            problem, method, settings, problem._start(settings, textbook=method.step is not None)
        )
        self._is_derived = method.step is None
        self._objective = problem._objective(settings)
        self._caution = 2.0
        self._earlier_updates = 0
        self._best = math.inf, self._start
        self._start_from(self._start)
        self._objective.passes = 0
        update_work = call_work(problem) / 100 if problem.loss._is_interpreted else row_work(problem)
        self._piece = math.ceil(_PIECE_WORK / update_work)

    def _start_from(self, x: Array) -> None:
        curvature = mean_curvature(self._objective, x)
        metric = row_metric(self.problem, self._objective, self.method.preconditioner, curvature)
        is_saga = isinstance(self.method, SAGA)
        self.solver = core.VarianceReduced(self._objective, x, metric, is_saga, self.settings.seed)
        self.epoch_updates = self.solver.epoch_length
        if self._is_derived:
            penalty = float(np.max(metric.scale * self.problem._l2))
            self.method = replace(
                self.method, step=1 / (self._caution * (self.solver.smoothness + penalty or 1))
            )

    @property
    def updates(self) -> int:
        return self._earlier_updates + self.solver.updates

    @property
    def passes(self) -> float:
        return self._objective.passes

    def default_budget(self) -> tuple[float, float]:
        updates = max(_DEFAULT_EPOCHS * self.problem.n_samples, _DEFAULT_UPDATES // (self.problem.size + 8))
        return updates, math.inf

    def _between_checks(self) -> int:
        return self.epoch_updates * math.ceil(200 / self.epoch_updates)

    def _advance(self, max_updates: int, max_passes: float) -> None:
        # SVRG's epochs cost a further pass each, so never plan on more than half of what is left.
        rows_left = max_passes * self.problem.n_samples - 1e-6
        if isinstance(self.method, SVRG):
            to_epoch_end = self.epoch_updates - self.solver.updates % self.epoch_updates
            rows_left = min(rows_left, max(to_epoch_end, rows_left / 4))
        elif self.solver.updates == 0:
            rows_left -= self.problem.n_samples  # The table is filled first.
        self.solver.advance(max(1, math.ceil(min(max_updates, self._piece, rows_left))), self.method.step)
        if self.solver.diverged and self._is_derived:
            self._retreat()

    def _review(self, value: float, previous: float) -> None:
        if value < self._best[0]:
            self._best = value, self.x
        elif self._is_derived and not value < min(1.5 * self._best[0], 1.001 * previous):
            self._retreat()

    def _retreat(self) -> None:
        """A curvature that grows on the way, as Poisson's does, can make the first step too long."""
        self._earlier_updates = self.updates
        self._caution *= 2
        self._start_from(self._best[1])


class _AnchoredRun(StochasticRun):
    """SVRG in the general stochastic gradient loop, which takes any finite sum and any preconditioner."""

    method: SVRG

    def __init__(self, problem: Problem, method: SVRG, settings: Settings) -> None:
        self._objective = objective = problem._objective(settings)
        start = problem._start(settings, textbook=method.step is not None)
        sgd = SGD(method.step, method.batch_size, average=False, preconditioner=method.preconditioner)
        self._plan = plan = sgd._plan(problem, objective, start)
        assert plan.method.step is not None
        step = first_value(plan.method.step) / (4 if plan.is_derived else 1)
        method = replace(method, step=step, preconditioner=plan.method.preconditioner)
        solver = self._solver_from(problem, core.StochasticState(start), settings.seed)
        is_dense = not is_named(method.preconditioner, None, "diagonal")
        update_work = call_work(problem) + len(start) ** (2 if is_dense else 1)
        feed = Feed(problem, solver, step, sgd._batches(problem), update_work, row_work(problem))
        super().__init__(problem, method, settings, feed)
        self.tol = DEFAULT_TOL if settings.tol is None else settings.tol
        self._first_value: float | None = None
        self._best = math.inf, start
        objective.passes = 0

    def _solver_from(self, problem: Problem, state: Any, seed: int) -> Any:
        sampler = self._plan.method._sampler(problem, self._objective, seed)
        options = core.StochasticOptions(None, self._plan.is_derived)
        return core.StochasticGradient(
            self._objective, state, sampler, options, self._plan.preconditioner, 0.0, False
        )

    @property
    def passes(self) -> float:
        return self._objective.passes

    def default_budget(self) -> tuple[float, float]:
        return _DEFAULT_EPOCHS * self.epoch_updates, math.inf

    def _between_checks(self) -> int:
        return self.epoch_updates * math.ceil(50 / self.epoch_updates)

    def _advance(self, max_updates: int, max_passes: float) -> None:
        if self.updates == 0:
            self._drop_anchor()
        # An update takes up to three gradients of its batch.
        affordable = max(1, min(max_passes * self.epoch_updates / 3, max_updates))
        to_epoch_end = self.epoch_updates - self.updates % self.epoch_updates
        super()._advance(int(min(affordable, to_epoch_end)), math.inf)
        if self.solver.diverged and self._plan.is_derived:
            self._retreat()
        elif self.updates % self.epoch_updates == 0:
            self._drop_anchor()

    def _drop_anchor(self) -> None:
        value = self.solver.drop_anchor()
        if self._first_value is None:
            self._first_value = value
        if value < self._best[0]:
            self._best = value, self.x
        elif self._plan.is_derived and not value <= (self._best[0] + self._first_value) / 2:
            self._retreat()

    def _review(self, value: float, previous: float) -> None:
        if self._plan.is_derived and value > previous + 1e-12 * abs(previous):
            self._retreat()

    def _retreat(self) -> None:
        feed = self._feed
        feed.step = first_value(feed.step) / 2
        self.method = replace(self.method, step=feed.step)
        state = core.StochasticState(self._best[1], updates=self.updates + self.solver.diverged)
        self.solver = feed.solver = self._solver_from(self.problem, state, self.settings.seed ^ self.updates)
        self.solver.drop_anchor()
        self._checked = None
