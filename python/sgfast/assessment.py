"""The gap of a linear model at a point that was reached by a method with no certificate of its own."""

import math
from dataclasses import replace

import numpy as np

from ._validation import Array
from .methods import LBFGS, ProxNewton
from .methods.preconditioners import is_named
from .problems import LinearModel
from .result import Status
from .runs import Answer, Settings, Verdict
from .runs.base import CONVERGED, relative_gap
from .runs.batch import BatchRun
from .runs.monitored import MonitoredRun
from .runs.stationarity import SHORT

_MOST_ITERATIONS = 200
_SPARE_ENTRIES = 3e6  # That may be read merely to sharpen a gap that is known to miss the tolerance.


def assess(problem: LinearModel, x: Array, settings: Settings) -> Answer:
    """Go on from `x` with a method that knows its own gap, and add what that gains."""
    tol = settings.tol or 0.0
    if not problem.loss.is_smooth or problem._is_hopeless(x):
        return Answer(SHORT, x, problem.value(x), 1.0, True)
    try:
        method = ProxNewton() if problem._has_l1 else LBFGS()
        run = problem._run_of(method, replace(settings, x0=x, tol=tol / 4))
    except ValueError:  # The objective overflows there.
        return Answer(SHORT, x, problem.value(x), 1.0, True)
    assert isinstance(run, BatchRun | MonitoredRun)
    solver = run.solver
    value = solver.value
    if reason := problem._lacks_optimum(value, False):
        return Answer(Verdict(Status.NO_OPTIMUM, reason), x, value, 1.0)

    spare_passes = _SPARE_ENTRIES / (problem.n_samples * problem.n_outputs * (problem._row_length + 8))
    if (
        spare_passes < 2
        and problem._is_ridge
        and is_named(getattr(run.method, "preconditioner", None), "diagonal")
    ):
        # A diagonal's only limit is the penalty's, and a step or two will not rescue one this loose.
        limit = solver.gradient_norm**2 / (2 * np.max(problem.l2))
        if limit > 0.1 * value:
            is_bound = not problem.intercept and np.ndim(problem.l2) == 0
            return Answer(SHORT, x, value, min(limit / value, 1.0) if is_bound else 1.0, True)

    target = tol * value + problem._rounding_level()
    while run.verdict is None and run.updates < _MOST_ITERATIONS:
        gain = value - solver.value
        if gain > target and (solver.unconfirmed_gap < gain or run.passes > spare_passes):
            break
        run.advance(1, math.inf)
    reached = run.finish(run.verdict or SHORT)
    gap = relative_gap(
        max(value - reached.value, 0) + reached.gap * reached.value, value, run._rounding_level
    )
    if reached.verdict.status is Status.NO_OPTIMUM:
        return Answer(reached.verdict, x, value, gap)
    is_confirmed = reached.verdict.status is Status.CONVERGED and gap <= tol
    return Answer(CONVERGED if is_confirmed else SHORT, x, value, gap, reached.gap_is_bound)
