"""The stopwatch: repeats, pauses, and a child process for each peer so that a slow one can be cut off."""

import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from jobs import JOBS, Problem
from objective import GAP, objective, relative_gap
from peers import MODULES, THREADS, peers_for

PAUSE = 0.2  # seconds; BLAS threads spin for a while after their last product, and slow whoever comes next
MOST_REPEATS = 7
REPEAT_FOR = 1.5  # seconds
SETUP_LIMIT = 120.0  # seconds for a peer to load, convert and compile


@dataclass(frozen=True)
class Run:
    peer: str
    tol: float
    seconds: float
    value: float

    def reaches(self, best_value: float) -> bool:
        return relative_gap(self.value, best_value) <= GAP


class DidNotFinish(Exception):
    """A peer ran out of time, raised an error or crashed."""


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    outcome = call()
    return time.perf_counter() - start, outcome


def peak_resident_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def repeat[T](measure: Callable[[], tuple[float, T]]) -> list[tuple[float, T]]:
    """Take one (seconds, outcome) measurement of a long run or several of a short one, fastest first."""
    time.sleep(PAUSE)
    measurements = [measure()]
    while len(measurements) < MOST_REPEATS and sum(seconds for seconds, _ in measurements) < REPEAT_FOR:
        measurements.append(measure())
    return sorted(measurements, key=lambda measurement: measurement[0])


def silence() -> None:
    """Some peers print from C."""
    warnings.simplefilter("ignore")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


def serve(connection: Connection, job_name: str, peer_name: str) -> None:
    """The child process: for each tolerance received, say that the clock starts, then send the outcome."""
    silence()
    try:
        problem = JOBS[job_name].load()
        peer = peers_for(problem)[peer_name]
        if peer.compiles:
            rows = slice(None, None, max(1, problem.n // 200))
            peer.prepare(replace(problem, X=problem.X[rows], y=problem.y[rows]))(1e-4)
        fit = None
        while True:
            tol = connection.recv()
            if fit is None or peer.overwrites_X:
                fit = peer.prepare(problem)
            connection.send("started")
            connection.send(timed(lambda fit=fit, tol=tol: fit(tol)))
    except Exception as error:
        connection.send(DidNotFinish(f"{type(error).__name__}: {error}"))


class PeerProcess:
    """One peer on one job. After DidNotFinish, the next run starts a new child."""

    def __init__(self, job_name: str, problem: Problem, peer_name: str) -> None:
        self.job_name, self.problem, self.peer_name = job_name, problem, peer_name
        self.child: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def run_once(self, tol: float, limit: float) -> Run:
        seconds, solution = self._measure(tol, limit)
        return Run(self.peer_name, tol, seconds, objective(self.problem, *solution))

    def run_repeatedly(self, tol: float, limit: float) -> list[Run]:
        """Each repeat is scored, because randomised peers do not end at the same point twice."""
        return [
            Run(self.peer_name, tol, seconds, objective(self.problem, *solution))
            for seconds, solution in repeat(lambda: self._measure(tol, limit))
        ]

    def _measure(self, tol: float, limit: float) -> tuple[float, Any]:
        if self.child is None:
            self._start()
        self.connection.send(tol)
        self._receive(SETUP_LIMIT)
        return self._receive(limit)

    def _receive(self, limit: float) -> Any:
        try:
            arrived = self.connection.poll(limit)
            message = self.connection.recv() if arrived else DidNotFinish(f"cut off after {limit:.3g} s")
        except EOFError, ConnectionError:
            message = DidNotFinish("crashed")
        if isinstance(message, DidNotFinish):
            self._stop()
            raise message
        return message

    def _start(self) -> None:
        for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
            os.environ[f"{library}_NUM_THREADS"] = str(THREADS)
        # A fork server imports the peers once and never runs OpenMP, which would hang its children.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(MODULES)
        self.connection, theirs = context.Pipe()
        self.child = context.Process(target=serve, args=(theirs, self.job_name, self.peer_name), daemon=True)
        self.child.start()
        theirs.close()

    def _stop(self) -> None:
        if self.child is not None:
            self.child.kill()
            self.child.join()
            self.connection.close()
            self.child = None
