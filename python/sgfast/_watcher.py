"""Everything that looks at a run without changing it: history, callback and progress bar."""

import math
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
lazy from tqdm.auto import tqdm

from ._limits import Limits
from ._validation import numeric_array
from .result import History, State
from .runs import Run

_NO_LIMITS = Limits()
_PATIENCE = 1.0  # Seconds before a bar appears unasked.


def checked_record(record: Iterable[int]) -> list[int]:
    """The counts, in order and without repeats."""
    if not isinstance(record, Iterable):
        raise TypeError(f"record must list update counts, not be {record!r}")
    counts = numeric_array("record", list(record))
    if counts.ndim != 1 or not np.all(np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))):
        raise ValueError("record must list update counts: whole numbers from 0 up")
    return [int(count) for count in np.unique(counts)]


def _has_audience() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Watcher:
    def __init__(
        self,
        record: Iterable[int] | None = None,
        callback: Callable[[State], bool | None] | None = None,
        progress: bool | None = False,
        is_over: Callable[[int, float], bool] | None = None,
    ) -> None:
        """`is_over` sees the updates and passes. Unlike a callback, it costs no copy of x."""
        self._is_over = is_over
        self._pending = None if record is None else checked_record(record)[::-1]  # The next is last.
        self.callback = callback
        self._progress = progress
        self._bar: Any = None
        self._rows: list[tuple[float, ...]] = []
        self._watching_seconds = 0.0
        self.start = time.perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def next_stop(self, run: Run) -> int:
        """The update count at which the run must next pause for us."""
        stop = self._pending[-1] if self._pending else sys.maxsize
        if self.callback is not None or self._is_over is not None:
            stop = min(stop, (run.updates // run.epoch_updates + 1) * run.epoch_updates)
        return stop

    def observe(self, run: Run, updates: int, passes: float, limits: Limits = _NO_LIMITS) -> bool:
        """Return whether the run should stop."""
        now = time.perf_counter()
        known = run.known()
        if self._pending is None and known is not None:
            self._add_row(updates, passes, now, *known)
        while self._pending and self._pending[-1] <= updates:
            self._pending.pop()
            if known is None or math.isnan(known[1]):
                known = run.evaluate(run.x)
            self._add_row(updates, passes, now, *known)

        stop = self._is_over is not None and updates > 0 and self._is_over(updates, passes)
        if self._progress is None and now - self.start > _PATIENCE:
            self._progress = _has_audience()
        if self._progress and updates > 0:
            self._show(run, max(updates / limits.updates, passes / limits.passes), known)
        if self.callback is not None and updates > 0:
            x = run.x
            value = (lambda: run.evaluate(x)[0]) if known is None else (lambda: known[0])
            stop |= bool(self.callback(State(x.copy(), updates, passes, now - self.start, value)))
        self._watching_seconds += time.perf_counter() - now
        return stop

    def history(self, run: Run, final_value: float) -> History:
        if self._pending is None:
            self._add_row(run.updates, run.passes, time.perf_counter(), final_value, math.nan)
        table = np.array(self._rows, np.float64, order="F").reshape(-1, 5).T
        return History(table[0].astype(np.int64), table[1], table[2], table[3], table[4])

    def _add_row(self, updates: int, passes: float, now: float, value: float, gradient_norm: float) -> None:
        if not self._rows or self._rows[-1][0] != updates:
            seconds = now - self.start - self._watching_seconds
            self._rows.append((updates, passes, seconds, value, gradient_norm))

    def _show(self, run: Run, fraction: float, known: tuple[float, float] | None) -> None:
        if self._bar is None:
            # A run in pursuit of a tolerance has no known length.
            total = round(run.updates / fraction) if run.tol == 0 and fraction > 1e-9 else None
            self._bar = tqdm(total=total, unit=" updates", desc=type(run.method).__name__, leave=False)
        if known is not None:
            self._bar.set_postfix_str(f"value {known[0]:.8g}", refresh=False)
        self._bar.update(run.updates - self._bar.n)
