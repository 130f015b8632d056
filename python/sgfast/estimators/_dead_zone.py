"""The losses that only scikit-learn's SGD estimators offer."""

import math
from dataclasses import dataclass
from typing import Any

from .._native import core
from .._validation import Array
from ..losses import Loss, hinge, huber


@dataclass(frozen=True)
class DeadZone(Loss):
    """0 within a zone, and at a distance s from it s^2 up to the `knee` and then linear, or s if that is 0.

    The zone is |z - y| < `edge` for a residual, and otherwise y z > `edge`.
    """

    is_residual: bool
    edge: float
    knee: float = math.inf
    reach: float = 1.0  # A typical s.

    is_smooth = False  # As far as the batch methods need to know.

    def _compiled(self, outputs: int) -> Any:
        return core.dead_zone_loss(self.is_residual, self.edge, self.knee, self.reach)

    def _targets(self, y: Array) -> Array:
        return y if self.is_residual else hinge._targets(y)

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        return huber._intercept(y, weights, offset) if self.is_residual else 0.0
