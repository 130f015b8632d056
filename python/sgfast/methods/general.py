"""The automatic choice of method for an objective that may not be convex."""

from ..problems.base import Problem, Trait
from ..runs import Run, Settings
from .curvature import LBFGS
from .sgd import SGD


def automatic_run(problem: Problem, settings: Settings) -> Run:
    method = LBFGS() if problem._has(Trait.GRADIENT) else SGD(batch_size=32)
    return method._checked_run(problem, settings)
