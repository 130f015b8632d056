"""Rounds over a source that is read anew each time."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np

from .._native import core
from .piece import Piece, Reader
from .rounds import Pieces, Round

_END = object()


def helper_thread() -> ThreadPoolExecutor:
    """Computes while the caller's thread reads, which suits sources such as SQLite that are tied to it."""
    return ThreadPoolExecutor(1, "sgfast", core.set_thread_limit, (core.thread_limit(),))


class Stream(Pieces):
    def __init__(self, source: Callable[[], Iterable[Any]], reader: Reader) -> None:
        if not callable(source):
            raise TypeError(
                "source must be a function that returns a fresh iterator of pieces, since a fit reads them "
                f"several times, not a {type(source).__name__}; for a list, pass lambda: iter(pieces)"
            )
        self._source = source
        self._reader = reader
        # Not until a whole pass has shown that the source does not refill the arrays it handed out.
        self.may_read_ahead = False
        self._is_slow = False  # Whether the source takes long enough to repay a second thread.

    def read(self) -> Iterator[Piece]:
        """One pass. It keeps no piece but the latest."""
        pieces = self._source()
        if not isinstance(pieces, Iterable):
            raise TypeError(f"source must return an iterator of pieces, not {type(pieces).__name__}")
        iterator = iter(pieces)
        latest = Piece()
        is_refilled = False
        start, waiting = time.perf_counter(), 0.0
        for number in count():
            try:
                asked = time.perf_counter()
                parts = next(iterator, _END)
                waiting += time.perf_counter() - asked
            except Exception as error:
                error.add_note(f"The source failed while sgfast was reading piece {number}.")
                raise
            if parts is _END:
                break
            piece = self._reader(number, parts)
            del parts
            if piece.model is not None:
                is_refilled = is_refilled or _overlap(latest, piece)
                latest = piece
            yield piece
        self.may_read_ahead = not is_refilled
        self._is_slow = waiting > 0.2 * (time.perf_counter() - start)

    def total[Total](self, round_: Round[Total]) -> Total:
        total = round_.of(Piece())

        def absorb(piece: Piece) -> None:
            nonlocal total
            total = round_.add(total, round_.of(piece))

        if not (self.may_read_ahead and self._is_slow):
            for piece in self.read():
                absorb(piece)
            return total
        with helper_thread() as helper:
            work: Future[None] = helper.submit(lambda: None)
            for piece in self.read():
                work.result()
                work = helper.submit(absorb, piece)
            work.result()
        return total


def _overlap(first: Piece, second: Piece) -> bool:
    return any(np.may_share_memory(a, b) for a in first.arrays() for b in second.arrays())
