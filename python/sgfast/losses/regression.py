"""Losses for amounts and counts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._native import core
from .._validation import EPSILON, Array, number, refuse_rows
from .base import Loss, weighted_mean


class _Residual(Loss):
    def _rounding_level(self, y: Array, predictions: float) -> float:
        return (2 * EPSILON * max(predictions, core.magnitude_range(y)[0])) ** 2


@dataclass(frozen=True)
class Squared(_Residual):
    """(z - y)^2 / 2."""

    has_dual = True

    def _compiled(self, outputs: int) -> Any:
        return core.squared_loss()

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        return weighted_mean(y, weights) - weighted_mean(offset, weights)


@dataclass(frozen=True)
class Huber(_Residual):
    """r^2 / 2 while the residual r = z - y is within `delta`, and delta (|r| - delta / 2) beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        number("delta", self.delta, strict=True)

    def _compiled(self, outputs: int) -> Any:
        return core.huber_loss(self.delta)

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        residuals = y if offset is None else y - offset
        return np.median(residuals[:: 1 + len(y) // 1000])  # A thousand rows are enough for a start.


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the Tweedie unit deviance of the mean exp(z). It is convex for a power from 1 to 2."""

    power: float = 1.5
    _can_separate = True

    def __post_init__(self) -> None:
        if 0 < number("power", self.power, least=-math.inf) < 1:
            raise ValueError(f"no Tweedie distribution has a power between 0 and 1, such as {self.power:g}")

    @property
    def is_convex(self) -> bool:
        return 1 <= self.power <= 2

    def _compiled(self, outputs: int) -> Any:
        return core.tweedie_loss(self.power)

    def _targets(self, y: Array) -> Array:
        name = {1.0: "the poisson loss", 2.0: "the gamma loss"}.get(self.power, repr(self))
        if self.power >= 2:
            refuse_rows("y", y, y <= 0, f"positive for {name}")
        refuse_rows("y", y, y < 0, f"nonnegative for {name}")
        return y

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        mean = weighted_mean(y, weights)
        log_mean = math.log(mean) if mean > 0 else 0.0
        if offset is None:
            return log_mean
        top = offset.max()
        return log_mean - top - math.log(weighted_mean(np.exp(offset - top), weights))

    def _rounding_level(self, y: Array, predictions: float) -> float:
        largest, smallest = core.magnitude_range(y)
        if largest == 0:
            return 0.0
        logs = max(predictions, 1 + abs(math.log(largest)), abs(math.log(smallest)))
        with np.errstate(over="ignore"):
            size = np.float64(largest if self.power < 2 else smallest) ** (2 - self.power)
        return float(size * (2 * EPSILON * logs) ** 2)

    def _separation_level(self, y: Array) -> float:
        return 0.0 if y.all() else 1e-20 * (y.mean() or 1) ** (2 - self.power)
