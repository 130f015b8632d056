"""Runs of the stochastic gradient loops."""

import math

from ..problems.base import Problem
from .base import Settings
from .feed import Feed
from .monitored import MonitoredRun
lazy from ..methods import Method

_DEFAULT_EPOCHS = 10
_DEFAULT_ROWS = 100_000  # Small data gets more epochs.


class StochasticRun(MonitoredRun):
    def __init__(self, problem: Problem, method: Method, settings: Settings, feed: Feed) -> None:
        super().__init__(problem, method, settings, feed.solver.x)
        self.tol = settings.tol or 0.0
        self._feed, self.solver, self.epoch_updates = feed, feed.solver, feed.epoch_updates

    @property
    def passes(self) -> float:
        return self._feed.passes

    def default_budget(self) -> tuple[float, float]:
        epochs = max(_DEFAULT_EPOCHS, math.ceil(_DEFAULT_ROWS / self._feed.epoch_rows))
        epochs *= 100 if self.tol > 0 else 1
        return (math.inf, epochs) if self.problem.n_samples else (epochs * self.epoch_updates, math.inf)

    def _between_checks(self) -> int:
        return math.ceil(max(self._feed.epoch_rows, 1000) / self._feed.next_batch_size())

    def _advance(self, max_updates: int, max_passes: float) -> None:
        self._feed.advance(max_updates, max_passes)
