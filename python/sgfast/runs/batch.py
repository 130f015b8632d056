"""Runs of the compiled solvers that confirm their own gap."""

import math
from typing import TYPE_CHECKING, Any

from .._validation import Array
from ..problems.base import Problem
from ..result import Status
from .base import CONVERGED, DEFAULT_TOL, STALLED, Answer, Run, Settings, Verdict, relative_gap

if TYPE_CHECKING:
    from ..methods import Method


class BatchRun(Run):
    """`solver` is a compiled `BatchSolver` on `objective`."""

    def __init__(
        self,
        problem: Problem,
        method: "Method",
        settings: Settings,
        objective: Any,
        solver: Any,
        *,
        gap_is_bound: bool = False,
    ) -> None:
        super().__init__(problem, method, settings)
        self.objective = objective
        self.solver = solver
        self._gap_is_bound = gap_is_bound
        if not math.isfinite(solver.value):
            raise ValueError(f"the objective is {solver.value} at the starting point; choose another x0")

    @property
    def x(self) -> Array:
        return self.solver.x

    @property
    def updates(self) -> int:
        return self.solver.updates

    @property
    def passes(self) -> float:
        return self.objective.passes

    def default_budget(self) -> tuple[float, float]:
        return self.method._default_iterations, math.inf

    def known(self) -> tuple[float, float]:
        return self.solver.value, self.solver.gradient_norm

    def advance(self, max_updates: int, max_passes: float) -> None:
        self.solver.advance(self.tol or DEFAULT_TOL, self._rounding_level)
        if self.tol > 0:
            self.verdict = self._judge()

    def _judge(self) -> Verdict | None:
        solver = self.solver
        value = solver.value
        is_escaping = solver.masked and (solver.estimate < 1e-13 * value or solver.stalled)
        if reason := self.problem._lacks_optimum(value, is_escaping):
            return Verdict(Status.NO_OPTIMUM, reason)
        if solver.stalled:
            self._rounding_level = self.problem._rounding_level(self.x)
        if min(solver.gap, value) <= self.tol * value + self._rounding_level:
            return CONVERGED
        return STALLED if solver.stalled else None

    def finish(self, verdict: Verdict) -> Answer:
        solver = self.solver
        gap = solver.gap if solver.gap < math.inf else solver.unconfirmed_gap
        is_bound = self._gap_is_bound or gap >= solver.value
        return Answer(
            verdict, self.x, solver.value, relative_gap(gap, solver.value, self._rounding_level), is_bound
        )


class RefinementRun(BatchRun):
    """Unpenalised least squares goes on until no digit is left to gain."""

    def _judge(self) -> Verdict | None:
        if not self.solver.stalled:
            return None
        if self.solver.gap <= self.tol * self.solver.value + self._rounding_level:
            return CONVERGED
        return super()._judge()
