"""Losses of a prediction z and a target y. Each is shifted so that a perfect fit scores 0.

`LinearModel` takes any of these objects, or the name of one that has no parameter.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ._native import core
from ._validation import Array, integer, number, numeric_array, refuse_rows

__all__ = [
    "Custom",
    "Huber",
    "Loss",
    "Tweedie",
    "gamma",
    "hinge",
    "huber",
    "logistic",
    "poisson",
    "sigmoid_squared",
    "softmax",
    "squared",
    "squared_hinge",
]

_EPSILON = float(np.finfo(np.float64).eps)
_SIGNATURE = "double (double, double, double *)"


class Loss(ABC):
    """What a linear model needs to know of its loss."""

    is_smooth: ClassVar[bool] = True
    has_dual: ClassVar[bool] = False
    _is_interpreted = False  # Whether each call runs Python, so that calls should be few.
    _can_separate: ClassVar[bool] = False  # Whether some row's loss falls for ever.

    @property
    def is_convex(self) -> bool:
        return True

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


def _mean(values: Array | None, weights: Array | None) -> Any:
    if values is None:
        return 0.0
    return values.mean(axis=0) if weights is None else np.einsum("i,i...", weights, values)


def _signs(y: Array, loss: str) -> Array:
    """Labels 0/1 or -1/+1 as -1/+1."""
    negative = -1 if y.min() < 0 else 0
    refuse_rows("y", y, (y != 1) & (y != negative), f"all -1/+1 or all 0/1 for the {loss} loss")
    return y if negative else 2 * y - 1


def _probabilities(y: Array, loss: str) -> Array:
    """Targets in [0, 1] as they are, and labels -1/+1 as 0/1."""
    is_signed = y.min() == -1
    is_bad = np.abs(y) != 1 if is_signed else (y < 0) | (y > 1)
    if is_signed and (y == 0).any():
        is_bad = y < 0
    refuse_rows("y", y, is_bad, f"in [0, 1], or all -1/+1, for the {loss} loss")
    return np.maximum(y, 0) if is_signed else y


class _Residual(Loss):
    def _rounding_level(self, y: Array, predictions: float) -> float:
        return (2 * _EPSILON * max(predictions, core.magnitude_range(y)[0])) ** 2


@dataclass(frozen=True)
class Squared(_Residual):
    """(z - y)^2 / 2."""

    has_dual = True

    def _compiled(self, outputs: int) -> Any:
        return core.squared_loss()

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        return _mean(y, weights) - _mean(offset, weights)


@dataclass(frozen=True)
class Huber(_Residual):
    """r^2 / 2 while the residual r = z - y is within `delta`, and delta (|r| - delta / 2) beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        number("delta", self.delta, strict=True)

    def _compiled(self, outputs: int) -> Any:
        return core.huber_loss(self.delta)

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        return np.median((y if offset is None else y - offset)[:: 1 + len(y) // 1000])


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
        share = _mean(y, weights)
        return math.log(share / (1 - share)) - _mean(offset, weights) if 0 < share < 1 else 0.0

    def _rounding_level(self, y: Array, predictions: float) -> float:
        return 8 * _EPSILON if ((y > 0) & (y < 1)).any() else 0.0

    def _separation_level(self, y: Array) -> float:
        return 0.0 if ((y > 0) & (y < 1)).any() else math.log(2)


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
        limit = self.classes or max(len(y), 1000)
        refuse_rows(
            "y", y, (y < 0) | (y != np.floor(y)) | (y >= limit), "a class number 0..K-1 for the softmax loss"
        )
        return y

    def _outputs(self, y: Array) -> int:
        return max(self.classes or int(y.max()) + 1, 2)

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        counts = np.bincount(y.astype(np.intp), weights, minlength=self._outputs(y))
        logs = np.log(np.maximum(counts, 1e-3 * counts[counts > 0].min())) - _mean(offset, weights)
        return logs - logs.mean()

    def _separation_level(self, y: Array) -> float:
        return math.log(2)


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
        name = {1: "the poisson loss", 2: "the gamma loss"}.get(self.power, repr(self))  # type: ignore[call-overload]
        if self.power >= 2:
            refuse_rows("y", y, y <= 0, f"positive for {name}")
        refuse_rows("y", y, y < 0, f"nonnegative for {name}")
        return y

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        mean = _mean(y, weights)
        if offset is None:
            return math.log(mean) if mean > 0 else 0.0
        top = offset.max()
        return (math.log(mean) if mean > 0 else 0.0) - top - math.log(_mean(np.exp(offset - top), weights))

    def _rounding_level(self, y: Array, predictions: float) -> float:
        largest, smallest = core.magnitude_range(y)
        if largest == 0:
            return 0.0
        logs = max(predictions, 1 + abs(math.log(largest)), abs(math.log(smallest)))
        with np.errstate(over="ignore"):
            size = np.float64(largest if self.power < 2 else smallest) ** (2 - self.power)
        return float(size * (2 * _EPSILON * logs) ** 2)

    def _separation_level(self, y: Array) -> float:
        return 0.0 if y.all() else 1e-20 * (y.mean() or 1) ** (2 - self.power)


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
        return 4 * _EPSILON * max(predictions, 1)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 - y z)^2, for y in -1/+1 or 0/1."""

    has_dual = True

    def _compiled(self, outputs: int) -> Any:
        return core.squared_hinge_loss()

    def _targets(self, y: Array) -> Array:
        return _signs(y, "squared_hinge")

    def _rounding_level(self, y: Array, predictions: float) -> float:
        return (4 * _EPSILON * max(predictions, 1)) ** 2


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
        return logistic._intercept(y, weights, offset)

    def _separation_level(self, y: Array) -> float:
        return 0.0 if ((y > 0) & (y < 1)).any() else 0.25


class Custom(Loss):
    """The user's smooth loss of a prediction z and a target y. It need be neither convex nor positive.

    Args:
        fun: Either `fun(z, y)`, which takes two arrays and returns three: the losses, and their first and
            second derivatives in z. Or a Numba `cfunc`, ctypes function or `scipy.LowLevelCallable` of the
            type `double (double z, double y, double *derivatives)`, which returns one row's loss and
            writes its two derivatives. That runs on every thread, without the GIL.
    """

    def __init__(self, fun: Callable[[Array, Array], Any] | Any) -> None:
        self.fun = fun
        self._is_interpreted = self._capsule() is None
        if self._is_interpreted and not callable(fun):
            raise TypeError(f"fun must be callable or a scipy.LowLevelCallable, not {fun!r}")

    def __repr__(self) -> str:
        return f"Custom({getattr(self.fun, '__name__', self.fun)})"

    @property
    def is_convex(self) -> bool:
        return False

    def _compiled(self, outputs: int) -> Any:
        if self._is_interpreted:
            return core.python_loss(self._derivatives)
        return core.capsule_loss(self._capsule())

    def _capsule(self) -> Any:
        from scipy import LowLevelCallable

        function = getattr(self.fun, "ctypes", self.fun)
        if not isinstance(function, LowLevelCallable) and not hasattr(function, "argtypes"):
            return None
        callback = LowLevelCallable(function)
        if callback.signature != _SIGNATURE:
            raise TypeError(f"a compiled loss must have the type {_SIGNATURE}, not {callback.signature}")
        return tuple.__getitem__(callback, 0)

    def _derivatives(self, z: Array, y: Array) -> tuple[Array, ...]:
        results = self.fun(z, y)
        if not isinstance(results, tuple | list) or len(results) != 3:
            raise TypeError("a custom loss must return three arrays: (value, slope, curvature)")
        arrays = [numeric_array("what a custom loss returns", result) for result in results]
        for name, array in zip(("value", "slope", "curvature"), arrays, strict=True):
            if array.shape != z.shape and (array.ndim > 0 or name == "value"):
                raise ValueError(
                    f"a custom loss's {name} must have one entry a row, {z.shape}, not shape {array.shape}"
                )
        return tuple(array if array.ndim else np.full(z.shape, array) for array in arrays)

    def _separation_level(self, y: Array) -> float:
        return math.nan  # No value, however low, is known to show it.


squared = Squared()
huber = Huber()
logistic = Logistic()
softmax = Softmax()
poisson = Tweedie(1.0)
gamma = Tweedie(2.0)
hinge = Hinge()
squared_hinge = SquaredHinge()
sigmoid_squared = SigmoidSquared()

_BY_NAME: dict[str, Loss] = {name: loss for name, loss in list(globals().items()) if isinstance(loss, Loss)}


def as_loss(loss: str | Loss) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in _BY_NAME:
        error = ValueError if isinstance(loss, str) else TypeError
        raise error(
            f"loss must be an object from sgfast.losses or one of {', '.join(_BY_NAME)}, not {loss!r}"
        )
    return _BY_NAME[loss]
