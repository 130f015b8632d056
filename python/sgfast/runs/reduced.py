"""The automatic choice, run in a model's `RowSpace` and confirmed on the model itself."""

import math
from dataclasses import replace

from .._validation import Array
from ..problems import LinearModel
from ..problems.row_space import RowSpace
from ..result import Status
from .base import DEFAULT_TOL, STALLED, Answer, Run, Settings, Verdict, relative_gap


class ReducedRun(Run):
    """It stalls if the rows' products lack the digits that `tol` needs."""

    problem: LinearModel

    def __init__(self, problem: LinearModel, settings: Settings) -> None:
        held = problem._row_space
        self._space: RowSpace = held if held is not None and held.serves(problem) else RowSpace(problem)
        start = None if settings.x0 is None else self._space.reduced(settings.x0, problem.n_outputs)
        inner = replace(settings, x0=start, tol=(settings.tol or DEFAULT_TOL) / 2)
        self._inner = self._space.model(problem)._automatic_run(inner)
        super().__init__(problem, self._inner.method, settings)
        self.epoch_updates = self._inner.epoch_updates
        self._share = problem.n_samples / problem.n_features  # Of a pass, in one of the inner run's.
        self._answer: Answer | None = None

    @property
    def x(self) -> Array:
        return self._answer.x if self._answer else self._space.lifted(self._inner.x, self.problem.n_outputs)

    @property
    def updates(self) -> int:
        return self._inner.updates

    @property
    def passes(self) -> float:
        return self._share * self._inner.passes

    def default_budget(self) -> tuple[float, float]:
        updates, passes = self._inner.default_budget()
        return updates, self._share * passes

    def known(self) -> tuple[float, float] | None:
        known = self._inner.known()
        return known and (known[0], math.nan)

    def advance(self, max_updates: int, max_passes: float) -> None:
        inner = self._inner
        inner.advance(max_updates, max_passes / self._share)
        self.method, self.epoch_updates = inner.method, inner.epoch_updates
        if inner.verdict is None:
            return
        self._answer = answer = self.finish(inner.verdict)
        is_borne_out = answer.gap <= self.tol or inner.verdict.status is Status.NO_OPTIMUM
        self.verdict = inner.verdict if is_borne_out else STALLED

    def finish(self, verdict: Verdict) -> Answer:
        if self._answer:
            return self._answer._replace(verdict=verdict)
        inner = self._inner.finish(verdict)
        x = self._space.lifted(inner.x, self.problem.n_outputs)  # It may be better than the last iterate.
        value = self._spare_objective.value(x)
        gap = value - inner.value * (1 - inner.gap)
        if not gap <= self.tol * value < math.inf:
            start = self.problem._start(self.settings)
            if not value <= (first := self._spare_objective.value(start)):  # Rounding has ruined the map.
                return Answer(verdict, start, first, 1.0, True)
            self._rounding_level = self.problem._rounding_level(x)
        return Answer(verdict, x, value, relative_gap(gap, value, self._rounding_level), inner.gap_is_bound)
