"""The one loop that gives every method its limits, history, callback and progress bar."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ._limits import Limits
from ._threads import checked_threads, using_threads
from ._validation import check_callable, choice
from ._watcher import Watcher
from .methods import Method
from .problems import Problem
from .problems.narrowing import Narrowing
from .result import ConvergenceWarning, Result, State, Status
from .runs import Answer, Run, Settings, Verdict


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
    check_problem(problem)
    check_method(method)
    check_callable("callback", callback, optional=True)
    choice("progress", progress, (None, True, False))
    limits = Limits.checked(problem, max_iter, max_epochs, max_time)
    settings = Settings.checked(problem, x0, tol, seed)

    with using_threads(checked_threads(n_threads)):
        return solve(problem, method, settings, limits, Watcher(record, callback, progress))


def solve(
    problem: Problem, method: Method | None, settings: Settings, limits: Limits | None, watcher: Watcher
) -> Result:
    """`minimize`, once its arguments have been checked."""
    if limits is not None:
        settings = replace(settings, most_updates=limits.updates)
    narrowing = Narrowing.if_worthwhile(problem, method, [settings.x0])
    watcher.callback = narrowing.callback(watcher.callback)
    if settings.x0 is not None:
        settings = replace(settings, x0=narrowing.narrow(settings.x0))
    run = start_run(narrowing.model(problem), method, settings)
    return narrowing.widened(drive(run, limits, watcher))


def warn(message: str, category: type[Warning]) -> None:
    """At the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))


def check_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        kind = type(problem).__name__
        raise TypeError(f"problem must be a problem such as LinearModel(X, y, loss=...), not {kind}")


def check_method(method: Any, *, optional: bool = True) -> None:
    if not (isinstance(method, Method) or (optional and method is None)):
        raise TypeError(f"method must be a method object such as SGD() or Newton(), not {method!r}")


def start_run(problem: Problem, method: Method | None, settings: Settings) -> Run:
    is_textbook = getattr(method, "step", None) is not None
    if settings.x0 is not None and not is_textbook and problem._is_hopeless(settings.x0):
        settings = replace(settings, x0=None)
    return problem._automatic_run(settings) if method is None else method._checked_run(problem, settings)


def drive(run: Run, limits: Limits | None, watcher: Watcher) -> Result:
    """Advance a run to its end."""
    with watcher:
        verdict = run.verdict
        updates, passes, method = run.updates, run.passes, None
        watcher.observe(run, updates, passes)
        while verdict is None:
            if run.method is not method:  # A run may hand over to a method with another budget.
                active, method = limits or Limits.default_for(run), run.method
            if limit := active.reached(updates, passes, time.perf_counter() - watcher.start):
                verdict = Verdict(Status.LIMIT, f"reached the limit of {limit}")
                break
            run.advance(min(active.updates, watcher.next_stop(run)) - updates, active.passes - passes)
            updates, passes = run.updates, run.passes
            stop = watcher.observe(run, updates, passes, active)
            verdict = run.verdict or (Verdict(Status.STOPPED, "stopped by the callback") if stop else None)

    answer = run.finish(verdict)
    status, message = answer.verdict.status, _message(answer, run.tol)
    is_cut_short = status is Status.LIMIT and limits is None and run.tol > 0
    if is_cut_short or status not in (Status.CONVERGED, Status.LIMIT, Status.STOPPED):
        warn(f"{type(run.method).__name__}: {message}", ConvergenceWarning)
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


def _message(answer: Answer, tol: float) -> str:
    """Why the run ended, with the measured gap beside the tolerance."""
    status, reason = answer.verdict
    if math.isnan(answer.gap) or status in (Status.DIVERGED, Status.NO_OPTIMUM):
        return reason
    gap = f"the relative gap is {'at most' if answer.gap_is_bound else 'about'} {answer.gap:.1e}"
    return f"{reason}; {gap}, for a tolerance of {tol:.1e}" if tol > 0 else f"{reason}; {gap}"
