"""The first stage of a fit whose penalty is too weak to keep Newton's steps sane."""

from dataclasses import replace

from .._validation import Array
from ..problems import LinearModel
from .base import STALLED, Answer, Run, Settings, Verdict
lazy from ..methods import Method

_TOL, _MOST_PASSES = 1e-2, 60


class ApproachRun(Run):
    """Roughly fits the model under a stronger `l2`, and then stalls, so that the next method starts there.

    It counts each epoch as one update, like an iteration of that method.
    """

    problem: LinearModel

    def __init__(self, problem: LinearModel, method: Method, settings: Settings, l2: float) -> None:
        super().__init__(problem, method, settings)
        self._inner = method._run(problem._with_penalty(l2, 0.0), replace(settings, tol=_TOL))
        self._end: Array | None = None

    @property
    def x(self) -> Array:
        return self._inner.x if self._end is None else self._end

    @property
    def updates(self) -> int:
        return self._inner.updates // self._inner.epoch_updates

    @property
    def passes(self) -> float:
        return self._inner.passes

    def default_budget(self) -> tuple[float, float]:
        return self._inner.default_budget()

    def advance(self, max_updates: int, max_passes: float) -> None:
        inner = self._inner
        epochs = self.updates + min(max_updates, _MOST_PASSES)  # The core counts rows in 64 bits.
        inner.advance(epochs * inner.epoch_updates - inner.updates, max_passes)
        if inner.verdict is not None or (inner.passes > _MOST_PASSES and inner.known() is not None):
            self._end, self.verdict = self._best_multiple(inner.x), STALLED

    def _best_multiple(self, x: Array) -> Array:
        """If `x` separates the classes, a multiple of it shows that there is no optimum."""
        points = (self.problem._start(self.settings), *(scale * x for scale in (1, 1.5, 2, 3)))
        return min(points, key=self._spare_objective.value)

    def finish(self, verdict: Verdict) -> Answer:
        return Answer(verdict, self.x, self._spare_objective.value(self.x), 1.0, True)
