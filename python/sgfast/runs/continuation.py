"""Reaching a weak penalty by stages.

Where the classes are nearly separable, a Newton step from afar sends hundreds of rows across their margins,
and the line search lets only a few of them go. From the fit under a somewhat stronger penalty, few cross.
"""

import math

from .._native import core
from ..problems import LinearModel
from .base import Answer, Run, Verdict
from .batch import BatchRun

_STAGE_TOL = 5e-3


class ContinuationRun(Run):
    """One solver, under a penalty that starts `strength` times too strong and falls by `ratio` a stage."""

    problem: LinearModel

    def __init__(self, inner: BatchRun, strength: float, ratio: float) -> None:
        super().__init__(inner.problem, inner.method, inner.settings)
        self._inner, self.solver, self._ratio = inner, inner.solver, ratio
        self._earlier_updates = 0
        self._begin_stage(strength)

    def _begin_stage(self, strength: float) -> None:
        self._strength = strength if strength > math.sqrt(self._ratio) else 1.0
        self._earlier_updates = self.updates
        self._inner.scale_penalty(self.problem, self._strength)
        core.restart_from(self.solver, self.x)

    @property
    def updates(self) -> int:
        return self._earlier_updates + self.solver.updates

    @property
    def passes(self) -> float:
        return self._inner.passes

    def known(self) -> tuple[float, float] | None:
        return self._inner.known() if self._strength == 1 else None

    def advance(self, max_updates: int, max_passes: float) -> None:
        solver = self.solver
        if self._strength == 1:
            self._inner.advance(max_updates, max_passes)
            self.verdict, self.digits = self._inner.verdict, self._inner.digits
            return
        solver.advance(_STAGE_TOL, 0.0)
        if solver.estimate <= _STAGE_TOL * solver.value or solver.stalled:
            self._begin_stage(self._strength / self._ratio)

    def finish(self, verdict: Verdict) -> Answer:
        if self._strength > 1:
            passes = self.passes
            self._begin_stage(1.0)
            self._inner.objective.passes = passes  # Measuring the answer does not count against a limit.
        return self._inner.finish(verdict)
