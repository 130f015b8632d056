"""Runs of methods that cannot tell how far they have to go. A second method measures that for them."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from .._validation import Array
from ..problems.base import Problem, Trait
from ..result import Status
from .base import DEFAULT_TOL, STALLED, Answer, Run, Settings, Verdict
from .stationarity import ENDLESS, STUCK, Stationarity
lazy from ..methods import Method

DIVERGED = Verdict(Status.DIVERGED, "the iterates blew up; take a smaller step, or leave it to be derived")
_BLOWN_UP = 1e6  # Times the value at the start.
_CHECK_SPACING = 8  # Checks are apart by about one part in this many of the updates so far.


class MonitoredRun(Run):
    """Checks the gap at update counts that grow geometrically, so that checks stay a small part of the cost.

    `solver` has `diverged` if it can diverge.
    """

    def __init__(self, problem: Problem, method: Method, settings: Settings, start: Array) -> None:
        super().__init__(problem, method, settings)
        self._start = start
        self._next_check = 0
        self._checked: tuple[int, float, float] | None = None  # Updates, value and gradient norm.
        self._checked_x = start
        self._answer: Answer | None = None
        has_test = problem._has(Trait.GRADIENT) and not problem._is_convex
        self._test = Stationarity(problem, settings, self._spare_objective, start) if has_test else None

    @abstractmethod
    def _advance(self, max_updates: int, max_passes: float) -> None: ...

    def _between_checks(self) -> int:
        """The fewest updates from one check to the next."""
        return self.epoch_updates

    def _review(self, value: float, previous: float) -> None:
        """A chance to react to the values at the last two checks."""

    def known(self) -> tuple[float, float] | None:
        return self._checked[1:] if self._checked and self._checked[0] == self.updates else None

    def advance(self, max_updates: int, max_passes: float) -> None:
        if self.tol > 0:
            if self._next_check <= self.updates:
                interval = self._between_checks()
                intervals = max(1, self.updates // (_CHECK_SPACING * interval))
                self._next_check = self.updates + intervals * interval
            max_updates = min(max_updates, self._next_check - self.updates)
        self._advance(max_updates, max_passes)
        if getattr(self.solver, "diverged", False):
            self.verdict = DIVERGED
        elif self.tol > 0 and self.updates == self._next_check:
            self._check()

    def _check(self) -> None:
        previous = self._checked[1] if self._checked else math.inf
        x = self.x
        value, gradient_norm = self.evaluate(x)
        self._checked = self.updates, value, gradient_norm
        # A large change proves that the last check came too early, and suggests that this one does.
        is_quiet = abs(previous - value) <= 100 * self.tol * abs(value) + self._rounding_level
        if self._test is not None:
            answer = self._test_stationarity(self._test, x, value, is_quiet)
        elif is_quiet or value <= self._rounding_level or self.problem._lacks_optimum(value, False):
            answer = self.problem._assess(x, replace(self.settings, tol=self.tol))
        else:
            answer = None
        if answer is not None and answer.verdict.status is not Status.LIMIT:
            self._answer, self.verdict = answer, answer.verdict
        else:
            self._review(value, previous)

    def _test_stationarity(self, test: Stationarity, x: Array, value: float, is_quiet: bool) -> Answer | None:
        test.note(x)
        is_stuck, self._checked_x = np.array_equal(x, self._checked_x), x
        if reason := self.problem._lacks_optimum(value, False):
            return Answer(Verdict(Status.NO_OPTIMUM, reason), x, value, 1.0)
        if not (is_quiet or is_stuck or test.is_near_zero(value) or value < -ENDLESS):
            return None
        answer = test.assess(x, is_final=is_stuck, is_stuck=is_stuck)
        is_short = answer.verdict.status is Status.LIMIT
        return answer._replace(verdict=STUCK) if is_stuck and is_short else answer

    def finish(self, verdict: Verdict) -> Answer:
        if self._answer is not None and verdict is self._answer.verdict:
            return self._answer
        x = self.x
        settings = replace(self.settings, tol=self.tol or DEFAULT_TOL)
        answer = self.problem._assess(x, settings) if self._test is None else self._test.assess(x)
        if verdict is DIVERGED or self._has_blown_up(answer.value):
            if not math.isfinite(answer.value):
                x = self._start
            return Answer(DIVERGED, x, self.evaluate(x)[0], math.inf)
        may_overrule = verdict.status in (Status.LIMIT, Status.STALLED) and self.settings.tol != 0
        is_decided = answer.verdict.status is not Status.LIMIT
        return answer if may_overrule and is_decided else answer._replace(verdict=verdict)

    def _has_blown_up(self, value: float) -> bool:
        if not math.isfinite(value):
            return True
        return value > _BLOWN_UP and value > _BLOWN_UP * abs(self.evaluate(self._start)[0])


class UnconfirmedRun(MonitoredRun):
    """A descent solver whose preconditioner says too little about the gap."""

    def __init__(
        self, problem: Problem, method: Method, settings: Settings, objective: Any, solver: Any
    ) -> None:
        super().__init__(problem, method, settings, solver.x)
        self.solver = solver
        self._objective = objective

    @property
    def passes(self) -> float:
        return self._objective.passes

    def known(self) -> tuple[float, float]:
        return self.solver.value, self.solver.gradient_norm

    def _advance(self, max_updates: int, max_passes: float) -> None:
        self.solver.advance(0.0, 0.0)
        if self.solver.stalled and self.tol > 0:
            self.verdict = STALLED
