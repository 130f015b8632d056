"""Stochastic methods that converge linearly on a finite sum."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native import core
from .._validation import Array, choice, number
from ..problems import LinearModel
from ..problems.base import Trait
from ..runs import Run, Settings
from ..runs.monitored import MonitoredRun
from .base import Method
from .preconditioners import is_named
from .sgd import mean_curvature, row_metric

_PIECE_WORK = 2e7
_DEFAULT_EPOCHS = 2000
_DEFAULT_UPDATES = 2e7  # Small data gets more epochs.


@dataclass(frozen=True)
class _VarianceReduced(Method):
    step: float | None = None
    preconditioner: Any = "auto"

    needs = (Trait.LINEAR, Trait.SMOOTH)

    def __post_init__(self) -> None:
        if self.step is not None:
            number("step", self.step, strict=True)
        choice("preconditioner", self.preconditioner, ("auto", None, "diagonal"))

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


@dataclass(frozen=True)
class SVRG(_VarianceReduced):
    """Stochastic gradient, corrected by the full gradient at the start of each epoch. See `SAGA`."""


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
        self._piece = math.ceil(_PIECE_WORK / (problem._design().row_length + 8) / problem.n_outputs)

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
        return max(
            _DEFAULT_EPOCHS * self.problem.n_samples, _DEFAULT_UPDATES // (self.problem.size + 8)
        ), math.inf

    def _between_checks(self) -> int:
        return self.epoch_updates * math.ceil(200 / self.epoch_updates)

    def _advance(self, max_updates: int, max_passes: float) -> None:
        # SVRG's epochs cost a further pass each, so never plan on more than half of what is left.
        rows_left = max_passes * self.problem.n_samples - 1e-6
        if isinstance(self.method, SVRG):
            to_epoch_end = self.epoch_updates - self.solver.updates % self.epoch_updates
            rows_left = min(rows_left, max(to_epoch_end, rows_left / 4))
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
