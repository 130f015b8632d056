"""A problem's constants: closed forms where they exist, and sampled estimates for the rest."""

from typing import Any

from .._driver import check_problem
from .._optimum import reference_optimum
from .._threads import using_threads
from .._validation import Array, choice, integer
from ..problems import Expectation, Function, LinearModel
from ..problems.base import Problem, Trait
from ..result import Status
from ..runs import Settings
from .assumptions import Constants
from .closed_forms import closed_forms, loss_limits
from .coordinates import Rows, change_of_coordinates
from .lemmas import batched
from .sampled import sampled_curvature, sampled_noise, survey

_FIGURES = ("smoothness", "strong_convexity", "noise", "noise_growth", "optimal_value")
_CERTAIN_GAP = 1e-10


def constants(
    problem: Problem,
    batch_size: int = 1,
    preconditioner: Any = None,
    *,
    x0: Any = None,
    short_steps: bool = False,
) -> Constants:
    """The constants of `problem` for batches drawn uniformly with replacement. This solves the problem.

    They are guaranteed for linear models with the squared, logistic, Huber or sigmoid_squared loss.
    Otherwise they are estimated at points no worse than `x0`, and `estimates` names them.

    Args:
        preconditioner: As for `SGD`: None, "diagonal", "cholesky" or a matrix.
        x0: Where the runs will start, which is also where `SGD` builds a named preconditioner.
        short_steps: For a strongly convex model whose loss has a bounded slope, measure the noise at the
            optimum and let it grow from there. That lowers a well-fitted model's floor, and its safe step.
    """
    check_problem(problem)
    for trait in (Trait.SMOOTH, Trait.NO_L1):
        if not problem._has(trait):
            raise ValueError(f"Assumption 1, a Lipschitz gradient, needs {trait.value}")
    if problem._has(Trait.GLM) and not problem._has(Trait.LINEAR):
        raise ValueError(f"the constants need {Trait.LINEAR.value}; make one from a sample of the rows")
    if not (problem._has(Trait.GRADIENT) or problem._has(Trait.SAMPLES)):
        raise ValueError("the analysis does not cover bounds")
    integer("batch_size", batch_size)
    choice("short_steps", short_steps, (True, False))
    start = starting_point(problem, x0)

    with using_threads():
        change = change_of_coordinates(problem, preconditioner, start)
        optimum = reference_optimum(_exact(problem), None if x0 is None else start)
        known: dict[str, Any] = {}
        if isinstance(problem, LinearModel):
            if loss_limits(problem.loss):
                known = closed_forms(problem, Rows(problem, change), optimum.x, short_steps)
            if problem.loss.is_convex and optimum.gap <= _CERTAIN_GAP:
                known["optimal_value"] = optimum.fun
        elif optimum.status is Status.NO_OPTIMUM:
            raise ValueError(f"Assumption 2 needs an objective that is bounded below, but {optimum.message}")
        elif not problem._has(Trait.SAMPLES):
            known = {"noise": 0.0, "noise_growth": 0.0}

        figures = {"optimal_value": optimum.fun, **known}
        if not {"smoothness", "noise"} <= known.keys():
            objective = problem._objective(Settings(start))
            points = survey(objective, change, start, optimum.x)
            if "smoothness" not in known:
                figures |= sampled_curvature(objective, change, points)
            if "noise" not in known:
                figures |= sampled_noise(objective, change, points)

    figures["strong_convexity"] = min(figures["strong_convexity"], figures["smoothness"])
    estimates = tuple(name for name in _FIGURES if name not in known)
    return batched(Constants(**figures, preconditioner=preconditioner, estimates=estimates), batch_size)


def _exact(problem: Problem) -> Problem:
    """An expectation's stand-in is its mean over the fixed draws from which it reports values."""
    return Function(lambda x: problem._evaluate(x, None)) if isinstance(problem, Expectation) else problem


def starting_point(problem: Problem, x0: Any) -> Array:
    """Where `SGD` starts when it is given a step."""
    return problem._start(Settings.checked(problem, x0), textbook=True)
