"""Each fit starts from those before it, and keeps their solver where it can."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._driver import drive
from .._limits import Limits
from .._native import core
from .._validation import Array
from .._watcher import Watcher
from ..automatic import starts_with_dual
from ..methods import LBFGS, Method, Newton, ProxNewton
from ..methods.preconditioners import is_named
from ..problems import LinearModel
from ..problems.base import Trait
from ..problems.costs import Costs
from ..problems.row_space import with_row_space
from ..result import Result, Status
from ..runs import Run, Settings
from ..runs.batch import BatchRun


def warm_fits(
    problem: LinearModel,
    strengths: Array,
    method: Method | None,
    settings: Settings,
    limits: Limits | None,
    known: Iterable[Result],
    guide: Array | None,
    stop: Callable[[], bool] | None,
) -> Iterator[Result]:
    """The first fits, which are `known` by other means, and then the rest."""
    points: list[Array] = []
    for result in known:
        points.append(result.x)
        yield result

    if method is None:
        (problem,) = with_row_space([problem], len(strengths) - len(points), settings.tol)
    reusable: BatchRun | None = None
    was_slow = False
    for strength in strengths[len(points) :]:
        run: Run
        if reusable is not None and strength > 0:
            run = reusable
            run.scale_penalty(problem, strength)
            _restart(run, _forecast(problem, strengths, points, guide), points[-1])
        else:
            model = problem._with_penalty(strength * problem.l2, strength * problem.l1)
            chosen, cold = method or _exact_where_cheap(model), replace(settings, x0=None)
            # Dual ascent cannot use a start, and does better without one than a slow rival does with it.
            if was_slow and chosen is None and starts_with_dual(model, cold):
                settings = cold
            elif points:
                settings = replace(settings, x0=points[-1])
            run = model._automatic_run(settings) if chosen is None else chosen._checked_run(model, settings)
        result = drive(run, limits, Watcher(is_over=stop and (lambda *_: stop())))
        if result.status is Status.STOPPED:
            return
        points.append(result.x)
        yield result
        reusable = _reusable(run) if result.converged and strength > 0 else None
        was_slow = result.n_passes > 5


def _exact_where_cheap(model: LinearModel) -> Method | None:
    """A warm start is already near the optimum, where an exact factor saves the most iterations."""
    if model._is_ridge and all(map(model._has, (Trait.LINEAR, *Newton.needs))):
        return LBFGS("cholesky") if 2 <= Costs(model).newton < 6 else None
    return None


def _forecast(problem: LinearModel, strengths: Array, points: list[Array], guide: Array | None) -> Array:
    """A guess at the solution that follows `points`."""
    k, x = len(points), points[-1]
    if guide is not None:
        guess = np.where(guide[k] == 0, 0.0, x + guide[k] - guide[k - 1])
    elif problem._has_l1 and k > 1 and strengths[k] < strengths[k - 1] < strengths[k - 2]:
        # Such a path is nearly straight.
        rate = (strengths[k - 1] - strengths[k]) / (strengths[k - 2] - strengths[k - 1])
        guess = np.where(x == 0, 0.0, x + min(rate, 1.0) * (x - points[-2]))
    else:
        return x
    has_crossed = (guess * x < 0) & (np.repeat(problem._l1, problem.n_outputs) > 0)
    return np.where(has_crossed, 0.0, guess)


def _reusable(run: Run) -> BatchRun | None:
    """The run at work inside, if its solver holds curvature and copes with any strength."""
    inner = getattr(run, "current", run)
    method = inner.method
    is_factored = isinstance(method, LBFGS) and is_named(method.preconditioner, "sampled", "cholesky")
    return (
        inner
        if type(inner) is BatchRun and (is_factored or isinstance(method, Newton | ProxNewton))
        else None
    )


def _restart(run: BatchRun, guess: Array, last: Array) -> None:
    run.objective.passes, run.verdict = 0, None
    value = run.solver.value
    core.restart_from(run.solver, guess)
    # As the penalty weakens, the last solution itself does no worse than it did.
    if guess is not last and not run.solver.value <= value:
        core.restart_from(run.solver, last)
