"""The interface between a linear model and its loss."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from .._validation import Array


class Loss(ABC):
    """What a linear model needs to know of its loss."""

    is_smooth: ClassVar[bool] = True
    has_dual: ClassVar[bool] = False
    _is_interpreted = False  # Whether each call runs Python, so that calls should be few.
    _can_separate: ClassVar[bool] = False  # Whether some row's loss falls for ever.

    @property
    def is_convex(self) -> bool:
        return True

    @property
    def _per_output(self) -> Loss:
        """Itself, unless it is a sum of one loss over several outputs."""
        return self

    @abstractmethod
    def _compiled(self, outputs: int) -> Any:
        """The core's version of this loss."""

    def _targets(self, y: Array) -> Array:
        """Check the user's finite targets, and put them in the form that the core expects."""
        return y

    def _outputs(self, y: Array) -> int:
        return 1

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        """Roughly the best constant prediction."""
        return 0.0

    def _rounding_level(self, y: Array, predictions: float) -> float:
        """The loss of missing a perfect fit by the rounding error of `predictions` of this size."""
        return 0.0

    def _separation_level(self, y: Array) -> float:
        """A loss below which, on every row, any fit can be improved by stretching it."""
        return 0.0


def weighted_mean(values: Array | None, weights: Array | None) -> Any:
    if values is None:
        return 0.0
    return values.sum(axis=0) / len(values) if weights is None else np.einsum("i,i...", weights, values)
