"""The user's own loss, interpreted or compiled."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy import LowLevelCallable

from .._native import core
from .._validation import Array, numeric_array
from .base import Loss

_SIGNATURE = "double (double, double, double *)"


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
        function = getattr(self.fun, "ctypes", self.fun)
        if not isinstance(function, LowLevelCallable) and not hasattr(function, "argtypes"):
            return None
        callback = LowLevelCallable(function)
        if callback.signature != _SIGNATURE:
            raise TypeError(f"a compiled loss must have the type {_SIGNATURE}, not {callback.signature}")
        return tuple.__getitem__(callback, 0)  # SciPy keeps the capsule first, and hides indexing.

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
