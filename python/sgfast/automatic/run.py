"""Following a plan of methods."""

import math
from dataclasses import replace

from .._validation import Array
from ..methods import Method, general
from ..problems import LinearModel
from ..result import Status
from ..runs import Answer, Run, Settings, Verdict
from ..runs.base import CONVERGED
from .pilot import deserves_pilot, holds_on_all, pilot_model
from .plan import Plan, candidates

_MOST_PILOT_UPDATES = 25


class _AutomaticRun(Run):
    """Hands over to the next candidate when one stalls or runs out of passes."""

    problem: LinearModel

    def __init__(
        self, problem: LinearModel, method: Method, settings: Settings, patience: float, rest: Plan
    ) -> None:
        self._patience, self._candidates = patience, rest
        super().__init__(problem, method, settings)
        self._done = 0, 0.0  # The updates and passes of earlier candidates.
        if settings.x0 is None and deserves_pilot(problem) and (part := pilot_model(problem)) is not None:
            settings = replace(settings, x0=self._pilot_fit(part))
        self._begin(method, settings)

    def _pilot_fit(self, part: LinearModel) -> Array | None:
        pilot = automatic_run(part, replace(self.settings, tol=1e-4))
        while pilot.verdict is None and pilot.updates < _MOST_PILOT_UPDATES:
            pilot.advance(1, math.inf)
        self._done = 0, pilot.passes * part.n_samples / self.problem.n_samples
        return pilot.x if pilot.verdict is CONVERGED and holds_on_all(self.problem, part, pilot.x) else None

    def _begin(self, method: Method, settings: Settings) -> None:
        self.current = self.problem._run_of(method, settings)
        self.method, self.epoch_updates = self.current.method, self.current.epoch_updates

    @property
    def x(self) -> Array:
        return self.current.x

    @property
    def updates(self) -> int:
        return self._done[0] + self.current.updates

    @property
    def passes(self) -> float:
        return self._done[1] + self.current.passes

    def default_budget(self) -> tuple[float, float]:
        updates, passes = self.current.default_budget()
        return self._done[0] + updates, self._done[1] + passes

    def known(self) -> tuple[float, float] | None:
        return self.current.known()

    def advance(self, max_updates: int, max_passes: float) -> None:
        current = self.current
        current.advance(max_updates, max_passes)
        self.verdict, self.method, self.epoch_updates = current.verdict, current.method, current.epoch_updates
        is_slow = (
            self.verdict is None
            and current.passes > self._patience * (1 + current.digits)
            and current.known() is not None
        )
        has_stalled = self.verdict is not None and self.verdict.status is Status.STALLED
        if self._patience < math.inf and (is_slow or has_stalled):
            method, self._patience = next(self._candidates)
            self._done = self.updates, self.passes
            self._begin(method, replace(self.settings, x0=self.x))
            self.verdict = None

    def finish(self, verdict: Verdict) -> Answer:
        return self.current.finish(verdict)


def automatic_run(problem: LinearModel, settings: Settings, plan: Plan | None = None) -> Run:
    if not problem.loss.is_convex and not problem._has_l1:
        return general.automatic_run(problem, settings)
    plan = plan or candidates(problem, settings)
    method, patience = next(plan)
    if patience == math.inf and not deserves_pilot(problem):
        return problem._run_of(method, settings)
    return _AutomaticRun(problem, method, settings, patience, plan)
