"""Guaranteed constants of linear models whose loss has a bounded curvature."""

import math

import numpy as np

from .. import losses
from .._validation import Array
from ..problems import LinearModel
from .coordinates import Rows
from .spectrum import largest_eigenvalue, largest_relative_eigenvalue, smallest_eigenvalue

_SOLVE_WORK = 2e7  # Multiply-adds allowed for each solve with a large ridge Hessian.
# Each loss with its largest curvature, rounded up, and its largest slope.
_LIMITS = (
    (losses.squared, 1.0, math.inf),
    (losses.logistic, 0.25, 1.0),
    (losses.sigmoid_squared, 0.155, 8 / 27),
)


def loss_limits(loss: losses.Loss) -> tuple[float, float] | None:
    """The largest curvature and the largest slope of a loss, if it has closed forms."""
    if isinstance(loss, losses.Huber):
        return 1.0, loss.delta
    return next(((curvature, slope) for known, curvature, slope in _LIMITS if known == loss), None)


def closed_forms(problem: LinearModel, rows: Rows, optimum: Array, short_steps: bool) -> dict[str, float]:
    """By name. The noise is left out where no closed form covers it."""
    curvature, slope = loss_limits(problem.loss) or (math.nan, math.nan)
    is_ridge = problem.loss == losses.squared
    gram = rows.gram(rows.weights)
    hessian = curvature * gram + rows.penalty  # Or a matrix above it at every point.
    smoothness = largest_eigenvalue(hessian)
    convexity = _convexity_of_penalty(problem, rows)
    if is_ridge and rows.is_small:
        convexity = max(convexity, smallest_eigenvalue(hessian, smoothness))
    elif is_ridge:
        convexity = _convexity_of_large_ridge(problem, rows, hessian, smoothness)
    known = {"smoothness": smoothness, "strong_convexity": convexity}

    sizes = rows.weights**2 * rows.squares
    if not (is_ridge or (short_steps and convexity > 0)):
        return {**known, "noise": slope**2 * float(sizes.mean()), "noise_growth": 0.0}

    # Var g <= 2 Var g* + 2 Var (g - g*), where g* is the same sample's gradient at the optimum.
    slopes = problem._slopes(optimum)
    mean_gradient = rows.matrix.T @ (rows.weights * slopes) / len(slopes)
    noise = 2 * max(0.0, float((sizes * slopes**2).mean() - mean_gradient @ mean_gradient))
    # The rows' gradients are co-coercive, which bounds the second term. For ridge it can be found exactly.
    growth = curvature * float((rows.weights * rows.squares).max()) / convexity if convexity else math.inf
    if is_ridge and (rows.is_small or convexity):
        product_work = rows.matrix.size + 3 * sum(rows.matrix.shape) + 30_000
        spread = rows.gram(sizes) - gram @ gram
        growth = min(growth, largest_relative_eigenvalue(spread, hessian, int(_SOLVE_WORK / product_work)))
    return {**known, "noise": noise, "noise_growth": 2 * growth} if growth < math.inf else known


def _convexity_of_penalty(problem: LinearModel, rows: Rows) -> float:
    if problem.intercept or not problem.loss.is_convex:
        return 0.0
    return smallest_eigenvalue(rows.penalty, math.nan) if rows.is_small else float(rows.penalties.min())


def _convexity_of_large_ridge(problem: LinearModel, rows: Rows, hessian: object, smoothness: float) -> float:
    """What the penalty guarantees, or the smallest eigenvalue if a short iteration finds it."""
    least = float(rows.penalties[: problem.n_features].min())
    if problem.intercept:
        # H is at least the penalty plus m m', for the mean row m; and that is a problem in two dimensions.
        mean = rows.matrix.T @ rows.weights / problem.n_samples
        plane = np.array([np.linalg.norm(mean[:-1]), mean[-1]])
        least = smallest_eigenvalue(np.diag([least, 0.0]) + np.outer(plane, plane), math.nan)
    if problem.n_samples < problem.n_features and not problem.intercept:
        return least
    return max(least, smallest_eigenvalue(hessian, smoothness))
