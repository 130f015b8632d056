"""The run behind the SGD estimators."""

import math
from typing import Any

import numpy as np

from .._driver import drive
from .._limits import Limits
from .._watcher import Watcher
from ..methods import SGD
from ..problems import LinearModel
from ..result import Result, Status
from ..runs import Answer, Run, Settings, Verdict
from ..runs.feed import Feed
from ..runs.monitored import DIVERGED
from ._side_by_side import Stop

_NO_TOLERANCE = Settings(tol=0.0)


class Epochs(Run):
    """It measures neither its gap nor its value, and leaves x in the solver's state."""

    def __init__(self, model: LinearModel, method: SGD, feed: Feed) -> None:
        super().__init__(model, method, _NO_TOLERANCE)
        self._feed, self.solver, self.epoch_updates = feed, feed.solver, feed.epoch_updates
        self._next_check = math.inf

    def stop_once_idle(self, watched: Any, interval: int, tol: float) -> None:
        """End when `interval` epochs gain less than `tol` times the first value of a compiled objective."""
        self._watched, self._best = watched, watched.value(self.x)
        self._interval = self._next_check = interval
        self._least_gain = tol * self._best

    def result(self, limits: Limits | None, stop: Stop | None, progress: bool) -> Result:
        self._stop = stop
        try:
            result = drive(self, limits, Watcher(progress=progress))
        finally:  # The state stays usable after Ctrl-C.
            self.solver.finish()
        if result.status is Status.DIVERGED:
            raise ValueError(f"{result.message}: lower eta0, or use learning_rate='auto'")
        return result

    @property
    def passes(self) -> float:
        return self._feed.passes

    def advance(self, max_updates: int, max_passes: float) -> None:
        self._feed.advance(max_updates, min(max_passes, self._next_check - self.passes))
        if self.solver.diverged:
            self.verdict = DIVERGED
        elif self._stop is not None and self._stop():
            self.verdict = Verdict(Status.STOPPED, "abandoned")
        elif self.passes >= self._next_check:
            self._next_check += self._interval
            previous, self._best = self._best, self._watched.value(self.x)
            if not previous - self._best > self._least_gain:
                self.verdict = Verdict(Status.STOPPED, f"{self._interval} epochs gained less than tol")

    def finish(self, verdict: Verdict) -> Answer:
        return Answer(verdict, np.empty(0), math.nan, math.nan)
