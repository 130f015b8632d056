"""Compares a gradient with differences of the value."""

from typing import Any

import numpy as np

from .._validation import EPSILON, Array
from .base import Problem
from .functions import Function
lazy from ..runs import Settings

_MOST_AXES = 50
_RANDOM_DIRECTIONS = 10
_STEPS = 10.0 ** -np.array([5, 3, 7, 1, 9, -1, 11])  # The likeliest to be right first.
_GOOD_ENOUGH = 1e-8


def check_gradient(problem: Any, x: Any, *, seed: int = 0) -> float:
    """The largest relative error of the gradient at `x`: below 1e-5 if it is right, near 1 if it is wrong.

    It is compared with central differences along every axis, or for over 50 parameters along 50 random
    axes and 10 random directions. Each comparison takes the step that suits it best, so units do not matter.

    Args:
        problem: A problem, or a function that returns `(value, gradient)`.
    """
    problem = problem if isinstance(problem, Problem) else Function(problem)
    x = problem._checked_point("x", x)
    objective = problem._objective(Settings.checked(problem, x, seed=seed))
    point = objective.evaluate(x)
    if not np.isfinite([point.value, *point.gradient]).all():
        raise ValueError("the value and the gradient must be finite at x")

    rng = np.random.default_rng(seed)
    sizes = np.where(x == 0, 1.0, np.abs(x))
    worst = 0.0
    for axis in rng.choice(len(x), min(len(x), _MOST_AXES), replace=False):
        worst = max(worst, _error_along(objective, point, np.where(np.arange(len(x)) == axis, sizes, 0)))
    for _ in range(_RANDOM_DIRECTIONS * (len(x) > _MOST_AXES)):
        worst = max(worst, _error_along(objective, point, sizes * rng.standard_normal(len(x))))
    return worst


def _error_along(objective: Any, point: Any, direction: Array) -> float:
    slope = float((point.gradient * direction).sum())
    best = 1.0
    for step in _STEPS.tolist():
        ahead, behind = (objective.evaluate(point.x + s * direction).value for s in (step, -step))
        rise, expected = (ahead - behind) / 2, step * slope
        noise = EPSILON * (abs(ahead) + abs(behind))
        # The bend gives a scale where the slope is 0, and the noise keeps a lost difference from passing.
        bend = abs(ahead + behind - 2 * point.value) / step if step >= _STEPS[0] else 0.0
        scale = max(abs(rise), abs(expected), 1e-2 * bend)
        if scale == 0 and step > 1 and best == 1:
            return 0.0
        if 0 < scale < np.inf:
            best = min(best, (abs(rise - expected) + noise) / scale)
        if best < _GOOD_ENOUGH:
            break
    return float(best)
