"""Losses for classes and probabilities."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._native import core
from .._validation import EPSILON, Array, integer, refuse_rows
from .base import Loss, weighted_mean


def _signs(y: Array, loss: str) -> Array:
    """Labels 0/1 or -1/+1 as -1/+1."""
    low, high, are_all = core.extremes(y)
    negative = -1 if low < 0 else 0
    if not (are_all and {low, high} <= {negative, 1}):
        refuse_rows("y", y, (y != 1) & (y != negative), f"all -1/+1 or all 0/1 for the {loss} loss")
    return y if negative else 2 * y - 1


def _probabilities(y: Array, loss: str) -> Array:
    """Targets in [0, 1] as they are, and labels -1/+1 as 0/1."""
    low, high, are_all = core.extremes(y)
    if low >= 0 and high <= 1:
        return y
    if not (are_all and {low, high} <= {-1, 1}):
        is_bad = (y < 0) | (y > 1) if low != -1 else np.abs(y) != 1 if y.all() else y < 0
        refuse_rows("y", y, is_bad, f"in [0, 1], or all -1/+1, for the {loss} loss")
    return np.maximum(y, 0)


def _has_fractions(y: Array) -> bool:
    low, high, are_all = core.extremes(y)
    return not (are_all and {low, high} <= {0, 1})


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(z)) - y z, for y in [0, 1] or in -1/+1."""

    has_dual = True
    _can_separate = True

    def _compiled(self, outputs: int) -> Any:
        return core.logistic_loss()

    def _targets(self, y: Array) -> Array:
        return _probabilities(y, "logistic")

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        share = weighted_mean(y, weights)
        return math.log(share / (1 - share)) - weighted_mean(offset, weights) if 0 < share < 1 else 0.0

    def _rounding_level(self, y: Array, predictions: float) -> float:
        return 8 * EPSILON if _has_fractions(y) else 0.0

    def _separation_level(self, y: Array) -> float:
        return 0.0 if _has_fractions(y) else math.log(2)


@dataclass(frozen=True)
class Softmax(Loss):
    """log(sum_k exp(z_k)) - z_y, for y in 0..K-1. K is one more than the largest y, unless it is given."""

    classes: int | None = None
    has_dual = True
    _can_separate = True

    def __post_init__(self) -> None:
        if self.classes is not None:
            integer("classes", self.classes, least=2)

    def _compiled(self, outputs: int) -> Any:
        return core.softmax_loss(outputs)

    def _targets(self, y: Array) -> Array:
        # A huge label is a mistake, and would ask for as many coefficients.
        limit = self.classes or max(len(y), 1000)
        refuse_rows(
            "y", y, (y < 0) | (y != np.floor(y)) | (y >= limit), "a class number 0..K-1 for the softmax loss"
        )
        return y

    def _outputs(self, y: Array) -> int:
        return max(self.classes or int(y.max()) + 1, 2)

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        counts = np.bincount(y.astype(np.intp), weights, minlength=self._outputs(y))
        logs = np.log(np.maximum(counts, 1e-3 * counts[counts > 0].min())) - weighted_mean(offset, weights)
        return logs - logs.mean()

    def _separation_level(self, y: Array) -> float:
        return math.log(2)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - y z), for y in -1/+1 or 0/1."""

    is_smooth = False
    has_dual = True

    def _compiled(self, outputs: int) -> Any:
        return core.hinge_loss()

    def _targets(self, y: Array) -> Array:
        return _signs(y, "hinge")

    def _rounding_level(self, y: Array, predictions: float) -> float:
        return 4 * EPSILON * max(predictions, 1)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 - y z)^2, for y in -1/+1 or 0/1."""

    has_dual = True

    def _compiled(self, outputs: int) -> Any:
        return core.squared_hinge_loss()

    def _targets(self, y: Array) -> Array:
        return _signs(y, "squared_hinge")

    def _rounding_level(self, y: Array, predictions: float) -> float:
        return (4 * EPSILON * max(predictions, 1)) ** 2


@dataclass(frozen=True)
class SigmoidSquared(Loss):
    """(sigmoid(z) - y)^2, for y in [0, 1] or in -1/+1. It is bounded, so not convex."""

    @property
    def is_convex(self) -> bool:
        return False

    def _compiled(self, outputs: int) -> Any:
        return core.sigmoid_squared_loss()

    def _targets(self, y: Array) -> Array:
        return _probabilities(y, "sigmoid_squared")

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        return Logistic()._intercept(y, weights, offset)

    def _separation_level(self, y: Array) -> float:
        return 0.0 if _has_fractions(y) else 0.25
