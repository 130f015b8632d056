"""Estimates of the constants, from a few points of the region in which F is no higher than at the start."""

import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._validation import Array
from .assumptions import variance_factor
from .spectrum import DENSE_LIMIT, largest_eigenvalue, smallest_eigenvalue

_RANDOM_POINTS = 4
_ROOM = 1e-3
_BATCHES = 1000
_LARGEST_BATCH = 32
_RESOLUTION = 1e-7  # The Hessian's products may come from differences.


def survey(objective: Any, change: Any, start: Array, optimum: Array) -> list[Any]:
    """Evaluated points, from the optimum to the start, and then in random directions from the optimum."""
    points = [objective.evaluate(optimum + share * (start - optimum)) for share in np.linspace(0, 1, 5)]
    ceiling = points[-1].value
    if not math.isfinite(ceiling):
        raise ValueError(f"the objective is {ceiling} at the starting point; choose another x0")
    # A start at the optimum must still leave some room.
    ceiling = max(ceiling, points[0].value + _ROOM * abs(points[0].value))
    reach = max(np.linalg.norm(start - optimum), _ROOM * np.linalg.norm(optimum))
    rng = np.random.default_rng(0)
    for _ in range(_RANDOM_POINTS):
        move = change @ rng.standard_normal(change.shape[1])
        move *= reach / np.linalg.norm(move)
        trials = (objective.evaluate(optimum + move / 2**halvings) for halvings in range(50))
        points.append(next((trial for trial in trials if trial.value <= ceiling), points[0]))
    return points


def sampled_curvature(objective: Any, change: Any, points: list[Any]) -> dict[str, float]:
    """The extremes of the Hessian's eigenvalues over the points."""
    smoothness, convexity = 0.0, math.inf
    for point in points:
        hessian = _hessian(objective.curvature(point, 1.0), change)
        largest = largest_eigenvalue(hessian)
        smoothness = max(smoothness, largest)
        if convexity > 0:
            convexity = min(convexity, smallest_eigenvalue(hessian, largest, _RESOLUTION))
    return {"smoothness": smoothness, "strong_convexity": convexity}


def sampled_noise(objective: Any, change: Any, points: list[Any]) -> dict[str, float]:
    """As in the closed forms, Var g <= 2 Var g* + 2 Var (g - g*), with g* the same batch's at the optimum."""
    rows = objective.samples
    size = min(max(rows // _BATCHES, 1), _LARGEST_BATCH)
    batches = np.random.default_rng(0).choice(rows, (min(rows, _BATCHES), size), replace=False)
    pull_back = change.T

    def squares(gradients: Array) -> Array:
        """Of the first gradient, and of each other one's difference from it."""
        differences = np.vstack([gradients[0], gradients[1:] - gradients[0]])
        return np.square(pull_back @ differences.T).sum(axis=0)

    means = np.array([point.gradient for point in points])
    samples = (np.array([objective.batch_gradient(point.x, batch) for point in points]) for batch in batches)
    variances: Any = sum(squares(gradients - means) for gradients in samples) / len(batches)
    variances /= variance_factor(size, rows) if size > 1 else 1

    best, plateau, growth = points[0], 0.0, 0.0
    for point, variance, steepness in zip(points[1:], variances[1:], squares(means)[1:], strict=True):
        # Where F is flatter than convexity allows, its gradient cannot account for the noise.
        if steepness > 0 and point.gradient @ (point.x - best.x) >= point.value - best.value:
            growth = max(growth, variance / steepness)
        else:
            plateau = max(plateau, variance)
    return {"noise": 2 * float(variances[0] + plateau), "noise_growth": 2 * float(growth)}


def _hessian(curvature: Any, change: Any) -> Any:
    if (size := change.shape[1]) <= DENSE_LIMIT:
        return change.T @ curvature.matrix() @ change
    return LinearOperator((size, size), lambda v: change.T @ curvature.multiply(change @ v), dtype=float)
