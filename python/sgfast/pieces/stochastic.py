"""Stochastic gradient over a stream: the rows of each piece in random order, and the pieces as they come."""

import copy
import math
from collections.abc import Generator
from types import SimpleNamespace
from typing import Any

from .._native import core
from ..runs import Answer, Run, Settings, Verdict
from ..runs.feed import Feed
from ..runs.monitored import MonitoredRun
from .model import PiecewiseModel
from .piece import Digest, Piece
from .stream import Stream, helper_thread


def stream_run(problem: PiecewiseModel, method: Any, settings: Settings) -> Run:
    start = problem._start(settings, textbook=method.step is not None)
    return _StreamRun(problem, method._plan(problem, problem._objective(settings), start), settings, start)


class _StreamRun(MonitoredRun):
    """Starts a solver on each piece, from the state in which the last one ended."""

    problem: PiecewiseModel

    def __init__(self, problem: PiecewiseModel, plan: Any, settings: Settings, start: Any) -> None:
        super().__init__(problem, plan.method, settings, start)
        assert isinstance(problem._pieces, Stream)
        self.tol = settings.tol or 0.0
        self._plan = plan
        self._stream = problem._pieces
        self._pieces = self._read_for_ever()
        self._upcoming: Piece | None = None
        self._pieces_begun = 0
        self._rows_seen = 0
        self._state = core.StochasticState(start)
        self._begin()
        self.epoch_updates = math.ceil(self._feed.epoch_updates * problem.n_samples / self._rows)

    def _read_for_ever(self) -> Generator[Piece | None]:
        """The pieces that have weight, and None after each pass."""
        while True:
            digest = Digest()
            for piece in self._stream.read():
                digest += piece.digest
                if piece.model is not None:
                    # Watching the run reads the source again, which might refill this piece's arrays.
                    yield piece if self._stream.may_read_ahead else copy.deepcopy(piece)
            digest.require(self.problem._facts.digest)
            yield None

    def _begin(self) -> None:
        problem = self.problem
        piece = self._upcoming or next(self._pieces)
        assert piece is not None and piece.model is not None
        self._upcoming, self._has_looked_ahead = None, False
        self._rows = piece.model.n_samples
        part = problem._whole.part(piece)._with_penalty(problem.l2, problem.l1)
        seed = (self.settings.seed + self._pieces_begun * 2**32) % 2**64
        # A row's weight counts relative to the mean of all the rows, not of its piece.
        objective = problem._whole.objective(part, seed, problem.n_samples / self._rows)
        self._pieces_begun += 1
        self._feed: Feed = self._plan.feed(part, seed, objective, self._state)
        self.solver = self._feed.solver

    @property
    def passes(self) -> float:
        return self._rows_seen / self.problem.n_samples

    def default_budget(self) -> tuple[float, float]:
        return math.inf, 100 if self.tol > 0 else 10

    def _advance(self, max_updates: int, max_passes: float) -> None:
        if self._feed.passes >= 1:
            self.solver.finish()
            self._begin()
        before = self._feed.passes
        share = min(1 - before, max_passes * self.problem.n_samples / self._rows)
        if self._has_looked_ahead:
            self._feed.advance(max_updates, share)
        else:
            with helper_thread() as helper:
                work = helper.submit(self._feed.advance, max_updates, share)
                self._upcoming, self._has_looked_ahead = next(self._pieces), True
                work.result()
        self._rows_seen += round((self._feed.passes - before) * self._rows)

    def finish(self, verdict: Verdict) -> Answer:
        """Measuring the gap reads the source again, so this run lets go of it and of its pieces."""
        self.solver = SimpleNamespace(x=self.x, updates=self.updates)
        self._pieces.close()
        del self._feed, self._upcoming
        return super().finish(verdict)
