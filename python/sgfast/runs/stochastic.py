"""Runs of the stochastic gradient loops."""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from .._validation import Array
from ..problems.base import Problem
from ..schedules import Schedule, tabulate
from .base import Settings
from .monitored import MonitoredRun

if TYPE_CHECKING:
    from ..methods import Method

_PIECE_WORK = 2e7  # Multiply-adds in one call of the core.
_PIECE_ROWS = 16_000  # Few enough that a piece's steps stay in cache.
_DEFAULT_EPOCHS = 10
_DEFAULT_ROWS = 100_000  # Small data gets more epochs.


class StochasticRun(MonitoredRun):
    """Feeds a compiled `StochasticSolver` its steps and batch sizes, a piece at a time.

    `update_work` and `row_work` are the rough multiply-adds for each update and for each row of its batch.
    """

    def __init__(
        self,
        problem: Problem,
        method: "Method",
        settings: Settings,
        solver: Any,
        step: float | Schedule,
        batch_size: int | Schedule,
        update_work: float,
        row_work: float,
    ) -> None:
        super().__init__(problem, method, settings, solver.x)
        self.tol = settings.tol or 0.0
        self.solver = solver
        self._step = step
        self._batch_size = batch_size
        self._rows_seen = 0
        self._epoch_rows = problem.n_samples or _DEFAULT_ROWS // _DEFAULT_EPOCHS
        first = int(self._batch_sizes(1)[0])
        self.epoch_updates = math.ceil(self._epoch_rows / first)
        self._piece_rows = min(_PIECE_ROWS, math.ceil(_PIECE_WORK / row_work))
        self._piece_updates = math.ceil(min(_PIECE_WORK / update_work, self._piece_rows / first))

    @property
    def passes(self) -> float:
        return self._rows_seen / self._epoch_rows if self.problem.n_samples else math.nan

    def default_budget(self) -> tuple[float, float]:
        epochs = max(_DEFAULT_EPOCHS, math.ceil(_DEFAULT_ROWS / self._epoch_rows)) * (
            100 if self.tol > 0 else 1
        )
        return (math.inf, epochs) if self.problem.n_samples else (epochs * self.epoch_updates, math.inf)

    def _between_checks(self) -> int:
        return math.ceil(max(self._epoch_rows, 1000) / self._batch_sizes(1)[0])

    def _batch_sizes(self, count: int) -> Any:
        if not callable(self._batch_size):
            return np.full(count, self._batch_size, np.intp)
        sizes = tabulate("batch_size", self._batch_size, self.updates, count, self.problem.n_samples or 2**24)
        return np.maximum(np.ceil(sizes - 1e-9), 1).astype(np.intp)

    def _advance(self, max_updates: int, max_passes: float) -> None:
        rows_left = math.ceil(max_passes * self._epoch_rows - 1e-6) if max_passes < 1e12 else sys.maxsize
        sizes = self._batch_sizes(min(max_updates, self._piece_updates, max(rows_left, 1)))
        rows = int(sizes.sum())
        if rows > min(rows_left, self._piece_rows):
            ends = np.cumsum(sizes)
            sizes = sizes[: np.searchsorted(ends, min(rows_left, self._piece_rows)) + 1]
            # The last batch of the last epoch may be short.
            sizes[-1] -= max(0, ends[len(sizes) - 1] - max(rows_left, 1))
        before = self.updates
        self.solver.advance(self._steps(len(sizes)), sizes)
        self._rows_seen += int(sizes[: self.updates - before].sum())

    def _steps(self, count: int) -> Array:
        return tabulate("step", self._step, self.updates, count)
