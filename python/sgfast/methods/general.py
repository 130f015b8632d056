"""The automatic choice of method for an objective that may not be convex."""

import math

from ..problems.base import Problem, Trait
from ..runs import Run, Settings, Verdict
from ..runs.batch import StationaryRun
from .curvature import LBFGS, TrustRegion
from .sgd import SGD

_PATIENCE = 500  # Iterations of L-BFGS.


def automatic_run(problem: Problem, settings: Settings) -> Run:
    if not problem._has(Trait.GRADIENT):
        return SGD(batch_size=32)._checked_run(problem, settings)
    if getattr(problem, "hess", None) is not None:
        return TrustRegion()._checked_run(problem, settings)
    return _QuickThenSureRun(problem, settings)


class _QuickThenSureRun(StationaryRun):
    """L-BFGS is the cheaper. A trust region takes over if it stalls, crawls or ends on a saddle."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        objective = problem._objective(settings)
        method = LBFGS()._resolved(problem)
        solver = method._solver_from(objective, problem._start(settings))
        super().__init__(problem, method, settings, objective, solver)
        self._earlier_updates = 0

    @property
    def updates(self) -> int:
        return self._earlier_updates + self.solver.updates

    def _judge(self) -> Verdict | None:
        if isinstance(self.method, LBFGS) and (self.solver.stalled or self.updates >= _PATIENCE):
            self._hand_over(only_from_saddle=False)
        return super()._judge()

    def _leaves_saddle(self) -> bool:
        if isinstance(self.method, LBFGS):
            return self._hand_over(only_from_saddle=True)
        return self.solver.leave_saddle()

    def _hand_over(self, only_from_saddle: bool) -> bool:
        method = TrustRegion()._resolved(self.problem)
        solver = method._solver_from(self.objective, self.x)
        if only_from_saddle and not solver.leave_saddle():
            return False
        self._earlier_updates = self.updates
        self.method, self.solver = method, solver
        self._promising = math.inf
        return True
