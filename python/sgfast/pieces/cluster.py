"""Rounds over pieces that stay on the workers of a dask.distributed cluster."""

import copy
import math
from collections import defaultdict
from functools import reduce
from typing import Any

from distributed import wait

from .._threads import using_threads
from .piece import Piece, Reader
from .rounds import Pieces, Round

_FAN_IN = 4
_TASK_BYTES = 2**28  # A worker cannot spill the pieces of a running task to disk.


class Cluster(Pieces):
    """Dask keeps the recipe of each piece, and follows it again if the worker that held the piece dies."""

    def __init__(self, client: Any, blocks: list[tuple[Any, ...]], reader: Reader) -> None:
        """Each block is the delayed X, y, weights and offsets of some rows; the last two may be None."""
        self._client = client
        parts = client.compute([part for block in blocks for part in block])
        wait([part for part in parts if part is not None])
        # Each piece is made where its X is. Left to itself, Dask may move X to the worker that holds y.
        holders = client.who_has(parts[::4])
        self._pieces = [
            self._submit(
                _first(holders[X.key]), _read, reader, number, X, *parts[4 * number + 1 : 4 * number + 4]
            )
            for number, X in enumerate(parts[::4])
        ]
        del parts
        wait(self._pieces)
        self._bytes = client.nbytes([piece.key for piece in self._pieces], summary=False)

    def total[Total](self, round_: Round[Total]) -> Total:
        """Each worker adds up its own pieces, so that what crosses the network does not grow with them."""
        held: dict[Any, list[Any]] = defaultdict(list)
        holders = self._client.who_has(self._pieces)
        for piece in self._pieces:
            held[_first(holders[piece.key])].append(piece)
        threads = self._client.nthreads()
        # The pieces of a worker that has died are on their way back, and nobody knows where to.
        totals = [self._submit(None, _sum_pieces, round_, 1, piece) for piece in held.pop(None, [])]
        for worker, pieces in held.items():
            totals += self._worker_total(round_, worker, pieces, threads.get(worker, 1))
        return reduce(round_.add, self._client.gather(self._tree(round_, None, totals, _FAN_IN)))

    def _worker_total(self, round_: Round[Any], worker: str, pieces: list[Any], threads: int) -> list[Any]:
        size = sum(self._bytes[piece.key] for piece in pieces)
        tasks = min(len(pieces), threads * math.ceil((size + 1) / (threads * _TASK_BYTES)))
        totals = [
            self._submit(worker, _sum_pieces, round_, max(1, threads // tasks), *pieces[task::tasks])
            for task in range(tasks)
        ]
        return self._tree(round_, worker, totals, 1)

    def _tree(self, round_: Round[Any], worker: str | None, totals: list[Any], most: int) -> list[Any]:
        while len(totals) > most:
            groups = (totals[first : first + _FAN_IN] for first in range(0, len(totals), _FAN_IN))
            totals = [self._submit(worker, _sum, round_, *group) for group in groups]
        return totals

    def _submit(self, worker: str | None, function: Any, *arguments: Any) -> Any:
        place = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        return self._client.submit(function, *arguments, pure=False, **place)


def _first(workers: Any) -> str | None:
    return min(workers, default=None)


def _read(reader: Reader, number: int, *parts: Any) -> Piece:
    with using_threads(1):
        return reader(number, parts)


def _sum_pieces[Total](round_: Round[Total], threads: int, *pieces: Piece) -> Total:
    with using_threads(threads):
        return reduce(round_.add, map(round_.of, pieces))


def _sum[Total](round_: Round[Total], *totals: Total) -> Total:
    """A task may run twice, so it must leave its inputs as they are."""
    return reduce(round_.add, map(copy.deepcopy, totals))
