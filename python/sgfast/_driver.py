"""The one loop that gives every method its limits, history, callback and progress bar."""

import math
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from ._threads import using_threads
from ._validation import choice, integer, number
from ._watcher import Watcher
from .methods import Method
from .problems import Problem
from .result import ConvergenceWarning, Result, State, Status
from .runs import Run, Settings, Verdict

_MOST_THREADS = 1024
_UNLIMITED = 2**62


def minimize(
    problem: Problem,
    method: Method | None = None,
    *,
    x0: Any = None,
    tol: float | None = None,
    max_epochs: float | None = None,
    max_iter: int | None = None,
    max_time: float | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    record: Iterable[int] | None = None,
    callback: Callable[[State], bool | None] | None = None,
    progress: bool | None = None,
) -> Result:
    """Minimise `problem`, by `method` or by one chosen from the problem's shape, loss and penalty.

    Args:
        x0: The starting point, as a flat vector.
        tol: Stop once `fun - optimum <= tol * fun`. The default is 1e-8, or every attainable digit for
            unpenalised least squares, or no test at all for plain stochastic gradient. 0 runs to the limit.
        max_epochs, max_iter, max_time: Limits on passes over the data, updates and seconds. If none is
            given, the method's own limit applies.
        seed: The same seed, thread count and instruction set give the same bits.
        n_threads: By default, what OpenMP and the container's CPU quota allow.
        record: The update counts at which `history` gets a row. By default it holds what the run
            computed anyway.
        callback: Called with a `State` after each iteration or epoch, or more often. True stops the run.
        progress: Whether to show a bar. By default one appears on a terminal or in a notebook after a second.
    """
    if not isinstance(problem, Problem):
        raise TypeError(
            f"problem must be a problem such as LinearModel(X, y, loss=...), not {type(problem).__name__}"
        )
    if method is not None and not isinstance(method, Method):
        raise TypeError(f"method must be a method object such as SGD() or Newton(), not {method!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")
    choice("progress", progress, (None, True, False))
    limits = Limits.checked(problem, max_iter, max_epochs, max_time)
    settings = Settings(
        x0=None if x0 is None else problem._checked_point("x0", x0),
        tol=None if tol is None else number("tol", tol),
        seed=integer("seed", seed, least=0, most=2**64 - 1),
    )
    threads = None if n_threads is None else integer("n_threads", n_threads, most=_MOST_THREADS)

    with using_threads(threads):
        if (
            settings.x0 is not None
            and getattr(method, "step", None) is None
            and problem._is_hopeless(settings.x0)
        ):
            settings = replace(settings, x0=None)
        watcher = Watcher(record, callback, progress)
        run = problem._automatic_run(settings) if method is None else method._checked_run(problem, settings)
        return drive(run, limits, watcher)


@dataclass(frozen=True)
class Limits:
    updates: int = _UNLIMITED
    passes: float = math.inf
    seconds: float = math.inf
    is_default: bool = False

    @staticmethod
    def checked(problem: Problem, max_iter: Any, max_epochs: Any, max_time: Any) -> "Limits | None":
        if max_iter is None and max_epochs is None and max_time is None:
            return None
        if max_epochs is not None and problem.n_samples is None:
            raise ValueError("this problem has no epochs: limit it with max_iter or max_time")
        return Limits(
            _UNLIMITED if max_iter is None else integer("max_iter", max_iter, least=0),
            math.inf if max_epochs in (None, math.inf) else number("max_epochs", max_epochs),
            math.inf if max_time in (None, math.inf) else number("max_time", max_time),
        )

    @staticmethod
    def default_for(run: Run) -> "Limits":
        updates, passes = run.default_budget()
        return Limits(int(min(updates, _UNLIMITED)), passes, is_default=True)

    def reached(self, run: Run, seconds: float) -> str | None:
        if run.updates >= self.updates:
            return f"{self.updates} updates"
        if run.passes >= self.passes * (1 - 1e-12):
            return f"{self.passes:g} epochs"
        return f"{self.seconds:g} s" if seconds >= self.seconds else None


def drive(run: Run, limits: Limits | None, watcher: Watcher) -> Result:
    """Advance a run to its end."""
    with watcher:
        verdict = run.verdict
        watcher.observe(run)
        while verdict is None:
            active = limits or Limits.default_for(run)
            if limit := active.reached(run, time.perf_counter() - watcher.start):
                verdict = Verdict(Status.LIMIT, f"reached the limit of {limit}")
                break
            updates = min(active.updates, watcher.next_stop(run)) - run.updates
            run.advance(updates, active.passes - run.passes)
            stop = watcher.observe(run, active.updates, active.passes)
            verdict = run.verdict or (Verdict(Status.STOPPED, "stopped by the callback") if stop else None)

    answer = run.finish(verdict)
    status = answer.verdict.status
    message = answer.verdict.message
    if not math.isnan(answer.gap) and status not in (Status.DIVERGED, Status.NO_OPTIMUM):
        message += f"; the relative gap is {'at most' if answer.gap_is_bound else 'about'} {answer.gap:.1e}"
        message += f", for a tolerance of {run.tol:.1e}" if run.tol > 0 else ""
    is_cut_short = status is Status.LIMIT and limits is None and run.tol > 0
    if is_cut_short or status not in (Status.CONVERGED, Status.LIMIT, Status.STOPPED):
        warnings.warn(f"{type(run.method).__name__}: {message}", ConvergenceWarning, stacklevel=3)
    return Result(
        x=answer.x,
        fun=answer.value,
        status=status,
        message=message,
        gap=answer.gap,
        gap_is_bound=answer.gap_is_bound,
        n_iter=run.updates,
        n_passes=run.passes,
        elapsed=time.perf_counter() - watcher.start,
        method=run.method,
        history=watcher.history(run, answer.value),
    )
