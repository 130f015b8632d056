"""Runs of the compiled solvers that confirm their own gap."""

import math
from typing import Any

from .._native import core
from ..problems.base import Problem
from ..result import Status
from .base import CONVERGED, DEFAULT_TOL, STALLED, Answer, Run, Settings, Verdict, relative_gap
from .stationarity import ENDLESS, FADED, STUCK, UNDERFLOW, Stationarity
lazy from ..methods import Method
lazy from ..problems import LinearModel

_DEFAULT_PASSES = 100_000
_SQUARED_ROUNDING = 1e-29  # The square of about a dozen roundings.
# A solver is spent once it expects to gain, and has just gained, less than these shares of the value.
_SPENT_ESTIMATE, _SPENT_GAIN = 1e-16, 1e-12


class BatchRun(Run):
    """`solver` is a compiled `BatchSolver` on `objective`."""

    def __init__(
        self, problem: Problem, method: Method, settings: Settings, objective: Any, solver: Any
    ) -> None:
        super().__init__(problem, method, settings)
        self.objective = objective
        self.solver = solver
        self._value = self._first_value = solver.value
        if not math.isfinite(self._value):
            raise ValueError(f"the objective is {self._value} at the starting point; choose another x0")
        if math.isnan(solver.gradient_norm):
            raise ValueError("the gradient is NaN at the starting point; choose another x0")

    @property
    def passes(self) -> float:
        return self.objective.passes

    def known(self) -> tuple[float, float]:
        return self.solver.value, self.solver.gradient_norm

    def scale_penalty(self, model: LinearModel, strength: float) -> None:
        """To a multiple of the model's. The run asks its own problem only which features have one."""
        self.objective.set_penalty(strength * model._l2, strength * model._l1)

    def advance(self, max_updates: int, max_passes: float) -> None:
        self.solver.advance(self.tol or DEFAULT_TOL, self._rounding_level)
        if 0 < (estimate := self.solver.estimate) < (value := self.solver.value):
            self.digits = math.log10(value / estimate)
        if self.tol > 0:
            self.verdict = self._judge()

    def _judge(self) -> Verdict | None:
        solver = self.solver
        value, is_stalled = solver.value, solver.stalled
        gain, self._value = self._value - value, value
        is_spent = gain < _SPENT_GAIN * value and solver.estimate < _SPENT_ESTIMATE * value
        is_escaping = (is_stalled or is_spent) and solver.masked
        if reason := self.problem._lacks_optimum(value, is_escaping):
            return Verdict(Status.NO_OPTIMUM, reason)
        if is_stalled:
            self._rounding_level = self.problem._rounding_level(self.x)
        # A row that sits on a kink can keep the gap unconfirmed for ever.
        gap = min(solver.gap, solver.unconfirmed_gap) if is_stalled else solver.gap
        if self.problem._is_convex:
            gap = min(gap, value)
        else:  # Such a loss does not say what an exact fit would score.
            self._rounding_level = _SQUARED_ROUNDING * (self._first_value - value)
        if gap <= self.tol * abs(value) + self._rounding_level:
            return self._verdict_at_infimum()
        return STALLED if is_stalled else None

    def finish(self, verdict: Verdict) -> Answer:
        solver = self.solver
        value, gap = solver.value, solver.gap
        gap = gap if gap < math.inf else solver.unconfirmed_gap
        if not self.problem._is_convex:
            gap = max(gap - self._rounding_level, 0.0) / max(abs(value), 1e-300)
            return Answer(verdict, self.x, value, gap)
        is_bound = gap >= value or (
            solver.gap_rests_on_penalty and not getattr(self.problem, "intercept", True)
        )
        return Answer(verdict, self.x, value, relative_gap(gap, value, self._rounding_level), is_bound)


class RefinementRun(BatchRun):
    """Unpenalised least squares goes on until no digit is left to gain."""

    def _judge(self) -> Verdict | None:
        if not self.solver.stalled:
            return None
        if self.solver.gap <= self.tol * self.solver.value + self._rounding_level:
            return CONVERGED
        return super()._judge()


class StationaryRun(BatchRun):
    """On an objective with no gap to confirm. The solver's own estimate says only when to test."""

    def __init__(
        self, problem: Problem, method: Method, settings: Settings, objective: Any, solver: Any
    ) -> None:
        super().__init__(problem, method, settings, objective, solver)
        self._test = Stationarity(problem, settings, objective, solver.x, solver.value)
        self._answer: Answer | None = None
        # After a failed test: the estimate at which the next would pass, and when to try regardless.
        self._promising = math.inf
        self._overdue = math.inf

    def default_budget(self) -> tuple[float, float]:
        return self.method._default_iterations, _DEFAULT_PASSES

    def _judge(self) -> Verdict | None:
        solver, test = self.solver, self._test
        updates, value, estimate = self.updates, solver.value, solver.estimate
        if updates.bit_count() <= 1:  # At powers of two, since reading x copies it.
            test.note(solver.x)
        if reason := self.problem._lacks_optimum(value, False):
            return Verdict(Status.NO_OPTIMUM, reason)
        if 0 < value < UNDERFLOW and test.is_fading(solver.x, value):
            return FADED
        if solver.gap <= test.target(value) and self._trusts_the_solver():
            self._answer = Answer(CONVERGED, solver.x, value, test.relative(solver.gap, test.target(value)))
            return CONVERGED
        enough = max(test.target(value) / 4, self.tol**2 * (test.first_value - value))
        is_due = estimate <= min(enough, self._promising) or updates >= self._overdue
        if not (is_due or solver.stalled or value < -ENDLESS):
            return None

        answer = test.assess(solver.x, effort=updates, is_final=solver.stalled, is_stuck=solver.stalled)
        if answer.verdict.status is Status.LIMIT and not solver.stalled:
            # Wait until the estimate has fallen by somewhat more than the factor that the test missed by.
            self._promising = estimate * min(max(self.tol / answer.gap, 1e-6), 0.25) ** 1.5
            self._overdue = 1.5 * updates + 10
            return None
        if answer.verdict.status is not Status.NO_OPTIMUM and self._leaves_saddle():
            self._promising = self._overdue = math.inf
            return None
        self._answer = answer
        return STUCK if answer.verdict.status is Status.LIMIT else answer.verdict

    def _trusts_the_solver(self) -> bool:
        """A custom loss that has shown no negative curvature has its gap confirmed as a built-in one has."""
        kind = getattr(self.method, "preconditioner", "cholesky")
        is_factor = isinstance(kind, str) and kind not in ("diagonal", "rows")
        return is_factor and core.is_convex_so_far(self.objective)

    def _leaves_saddle(self) -> bool:
        return False

    def finish(self, verdict: Verdict) -> Answer:
        passes = self.passes
        answer = self._answer or self._test.assess(self.x)
        self.objective.passes = passes  # Measuring the answer does not count against a limit.
        return answer._replace(verdict=verdict)


class SecondOrderRun(StationaryRun):
    """Does not stop where the curvature shows a way down."""

    def _leaves_saddle(self) -> bool:
        return self.solver.leave_saddle()
