"""Handing a stochastic gradient loop its steps and batch sizes."""

import math
import sys
from typing import Any

import numpy as np

from .._validation import Array
from ..problems.base import Problem
from ..schedules import Schedule, tabulate

_PIECE_WORK = 2e7  # Multiply-adds in one call of the core.
_PIECE_ROWS = 16_000  # Few enough that a piece's steps stay in cache.
_NOMINAL_EPOCH = 10_000  # Rows, for a problem that has no epochs.


class Feed:
    """Advances a compiled `StochasticSolver`, a piece of work at a time.

    `update_work` and `row_work` are the rough multiply-adds for each update and for each row of its batch.
    Each `hold` updates share the step of the middle one.
    """

    def __init__(
        self,
        problem: Problem,
        solver: Any,
        step: float | Schedule,
        batch_size: int | Schedule,
        update_work: float,
        row_work: float,
        hold: int = 1,
    ) -> None:
        self.solver, self.step, self._hold = solver, step, hold
        self._batch_size, self._samples = batch_size, problem.n_samples
        self._rows_seen = 0
        self.epoch_rows = problem.n_samples or _NOMINAL_EPOCH
        first = self.next_batch_size()
        self.epoch_updates = math.ceil(self.epoch_rows / first)
        self._piece_rows = min(_PIECE_ROWS, math.ceil(_PIECE_WORK / row_work))
        self._piece_updates = math.ceil(min(_PIECE_WORK / update_work, self._piece_rows / first))

    @property
    def passes(self) -> float:
        return self._rows_seen / self.epoch_rows if self._samples else math.nan

    def next_batch_size(self) -> int:
        return int(self._batch_sizes(1)[0]) if callable(self._batch_size) else self._batch_size

    def advance(self, max_updates: int, max_passes: float) -> None:
        rows_left = math.ceil(max_passes * self.epoch_rows - 1e-6) if max_passes < 1e12 else sys.maxsize
        sizes = self._batch_sizes(min(max_updates, self._piece_updates, max(rows_left, 1)))
        if self._rows_in(sizes) > min(rows_left, self._piece_rows):
            ends = np.cumsum(sizes)
            sizes = sizes[: np.searchsorted(ends, min(rows_left, self._piece_rows)) + 1]
            # The last batch of the last epoch may be short.
            sizes[-1] -= max(0, ends[len(sizes) - 1] - max(rows_left, 1))
        before = self.solver.updates
        self.solver.advance(self._steps(before, len(sizes)), sizes)
        self._rows_seen += self._rows_in(sizes[: self.solver.updates - before])

    def _steps(self, done: int, count: int) -> Array:
        if (hold := self._hold) == 1 or not callable(self.step):
            return tabulate("step", self.step, done, count)
        skipped = done % hold
        middles = np.arange(done - skipped + hold // 2, done + count + hold, hold)
        return np.repeat(self.step(middles), hold)[skipped : skipped + count]

    def _rows_in(self, sizes: Any) -> int:
        return len(sizes) if self._batch_size == 1 else int(sizes.sum())

    def _batch_sizes(self, count: int) -> Any:
        if not callable(self._batch_size):
            return np.full(count, self._batch_size, np.intp)
        sizes = tabulate("batch_size", self._batch_size, self.solver.updates, count, self._samples or 2**24)
        return np.maximum(np.ceil(sizes - 1e-9), 1).astype(np.intp)
