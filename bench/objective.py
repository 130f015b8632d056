"""The judge: every contestant is scored here, in float64, by code that none of them shares."""

import numpy as np
from jobs import Problem
from scipy.special import logsumexp, xlogy

GAP = 1e-6  # the finishing line


def losses(problem: Problem, z: np.ndarray) -> np.ndarray:
    """The loss of each row at the linear predictions z. A perfect fit scores 0."""
    y = problem.y
    match problem.loss:
        case "squared":
            return (z - y) ** 2 / 2
        case "logistic":
            return np.logaddexp(0, -y * z)
        case "softmax":
            return logsumexp(z, axis=1) - z[np.arange(problem.n), y.astype(int)]
        case "poisson":
            return xlogy(y, y) - y * z - y + np.exp(z)
        case "gamma":
            return z - np.log(y) + y * np.exp(-z) - 1
        case "tweedie":
            a, b = 1 - problem.loss_parameter, 2 - problem.loss_parameter
            return y**b / (a * b) - y * np.exp(a * z) / a + np.exp(b * z) / b
        case "huber":
            distance, delta = np.abs(z - y), problem.loss_parameter
            return np.where(distance <= delta, distance**2 / 2, delta * (distance - delta / 2))
        case "hinge":
            return np.maximum(0, 1 - y * z)
        case "squared_hinge":
            return np.maximum(0, 1 - y * z) ** 2
    raise ValueError(f"unknown loss {problem.loss!r}")


def objective(problem: Problem, coef: np.ndarray, intercept: np.ndarray | float) -> float:
    """F at coefficients shaped (d,) or (1, d), or (K, d) for softmax. Infinite for a run that blew up."""
    w = np.asarray(coef, np.float64)
    w = w.T if problem.loss == "softmax" else w.ravel()
    with np.errstate(all="ignore"):
        z = problem.X @ w + (np.ravel(intercept) if problem.intercept else 0)
        value = losses(problem, z).mean() + problem.l2 / 2 * (w**2).sum() + problem.l1 * np.abs(w).sum()
    return float(value) if np.isfinite(value) else np.inf


def relative_gap(value: float, best_value: float) -> float:
    return (value - best_value) / best_value
