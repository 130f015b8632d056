"""Following a plan of methods."""

import math
from dataclasses import replace

import numpy as np

from .._validation import Array
from ..losses import squared
from ..methods import Method, general
from ..problems import LinearModel
from ..problems.base import Trait
from ..result import Status
from ..runs import Answer, Run, Settings, Verdict
from ..runs.base import CONVERGED
from .plan import Plan, candidates

_PILOT_SHARE = 16


def _deserves_pilot(problem: LinearModel) -> bool:
    """Tall, dense and not quadratic. In sparse data, a fraction of the rows would miss the rare columns."""
    is_tall = problem.n_samples > 20_000 + 200 * _PILOT_SHARE * problem.size
    is_curved = problem.loss.is_smooth and problem.loss != squared
    return is_tall and is_curved and problem._has(Trait.LINEAR) and not problem._matrix.is_sparse


class _AutomaticRun(Run):
    """Hands over to the next candidate when one stalls or runs out of passes."""

    problem: LinearModel

    def __init__(
        self, problem: LinearModel, method: Method, settings: Settings, patience: float, rest: Plan
    ) -> None:
        self._patience, self._candidates = patience, rest
        super().__init__(problem, method, settings)
        self._done = 0, 0.0  # The updates and passes of earlier candidates.
        if settings.x0 is None and _deserves_pilot(problem):
            settings = replace(settings, x0=self._pilot_fit())
        self._begin(method, settings)

    def _pilot_fit(self) -> Array | None:
        """A start from a fraction of the rows, which leaves only the last Newton steps to take on all."""
        rows = np.arange(0, self.problem.n_samples - _PILOT_SHARE, _PILOT_SHARE)
        rows += rows // _PILOT_SHARE % 13  # Out of step with any period in the data.
        pilot = automatic_run(self.problem._with_rows(rows), replace(self.settings, tol=1e-4))
        while pilot.verdict is None and pilot.updates < 12:
            pilot.advance(1, math.inf)
        self._done = 0, pilot.passes / _PILOT_SHARE
        return pilot.x if pilot.verdict is CONVERGED else None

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
    if patience == math.inf and not _deserves_pilot(problem):
        return problem._run_of(method, settings)
    return _AutomaticRun(problem, method, settings, patience, plan)
