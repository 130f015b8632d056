"""Methods that work through the dual problem, and so can handle the hinge loss."""

import math
from dataclasses import dataclass

import numpy as np

from .._native import core
from ..problems import LinearModel
from ..problems.base import Trait
from ..result import Status
from ..runs import Answer, Run, Settings, Verdict
from ..runs.base import relative_gap
from ..runs.multipliers import MultiplierRun
from .base import Method


@dataclass(frozen=True)
class SDCA(Method):
    """Stochastic dual coordinate ascent. It stops on a duality gap, and uses only the intercept of `x0`."""

    needs = (Trait.LINEAR, Trait.DUAL, Trait.RIDGE, Trait.NO_L1)

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        return _DualAscentRun(problem, self, settings)


@dataclass(frozen=True)
class AugmentedLagrangian(Method):
    """The hinge loss, with any penalty and on raw columns, as a short series of logistic problems.

    Each row's max(0, s) becomes mu log(1 - a + a exp(s / mu)), where a is its multiplier. That never exceeds
    the hinge, so each smooth optimum is a lower bound; the multipliers then move, and mu shrinks.
    """

    needs = (Trait.LINEAR, Trait.HINGE)
    _default_iterations = 5000

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        return MultiplierRun(problem, self, settings)


def overflows_dual(problem: LinearModel) -> bool:
    """A dual step divides a row's squared norm by l2."""
    weakest = float(np.min(problem.l2))
    return weakest < 1e-15 and core.magnitude_range(problem._matrix.values)[0] ** 2 > 1e280 * weakest


class _DualAscentRun(Run):
    problem: LinearModel

    def __init__(self, problem: LinearModel, method: SDCA, settings: Settings) -> None:
        super().__init__(problem, method, settings)
        if overflows_dual(problem):
            raise ValueError("l2 is too small beside X for SDCA; use Newton() or leave the method out")
        self._objective = problem._objective(settings)
        self.solver = core.SDCA(self._objective, problem._start(settings), settings.seed)
        self._objective.passes = 0
        self.epoch_updates = problem.n_samples
        self._largest_gap = 0.0

    @property
    def passes(self) -> float:
        return self._objective.passes

    def default_budget(self) -> tuple[float, float]:
        return math.inf, max(5000, 500_000 / self.problem.n_samples)

    def known(self) -> tuple[float, float] | None:
        return (self.solver.value, math.nan) if self.solver.is_surveyed else None

    def advance(self, max_updates: int, max_passes: float) -> None:
        solver = self.solver
        count = max(1, math.ceil(min(max_updates, max_passes * self.problem.n_samples - 1e-6)))
        solver.advance(count, self.tol, self._rounding_level)
        if not solver.is_surveyed:
            return
        self._largest_gap = max(self._largest_gap, solver.gap, solver.value)
        if 0 < solver.gap <= self._largest_gap < math.inf:
            self.digits = math.log10(self._largest_gap) - math.log10(solver.gap)
        if self.tol == 0:
            return
        if reason := self.problem._lacks_optimum(solver.value, False):
            self.verdict = Verdict(Status.NO_OPTIMUM, reason)
        elif min(solver.gap, solver.value) <= self.tol * solver.value + self._rounding_level < math.inf:
            self.verdict = self._verdict_at_infimum()

    def finish(self, verdict: Verdict) -> Answer:
        solver = self.solver
        if self.known() is None:
            solver.survey()
        gap = relative_gap(solver.gap, solver.value, self._rounding_level)
        return Answer(verdict, self.x, solver.value, gap, not self.problem.intercept)
