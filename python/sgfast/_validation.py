"""Checks of numbers and arrays, whose errors name the argument and the row."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import core

type Array = NDArray[np.float64]

# Squares of anything between these, summed over any number of rows, stay within float64.
LARGEST = 1e140
SMALLEST = 1e-140
EPSILON = float(np.finfo(np.float64).eps)

# The built-in types come first, since a test against an abstract one is slow.
_REALS = float, int, Real
_INTEGERS = int, Integral


def in_place(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """`array` in a layout that the core can read in place, copied only if it must be."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def number(
    name: str, value: Any, *, least: float = 0.0, strict: bool = False, below: float = math.inf
) -> float:
    """A real number from `least` (excluded if `strict`) up to, but not including, `below`."""
    if isinstance(value, bool) or not isinstance(value, _REALS):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not (least < result < below or (result == least and not strict and math.isfinite(least))):
        lower = "" if least == -math.inf else f" and {'above' if strict else 'at least'} {least:g}"
        upper = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be {upper}{lower}, not {result:g}")
    return result


def integer(name: str, value: Any, *, least: int = 1, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, _INTEGERS):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        limit = f"at least {least}" if int(value) < least else f"at most {most}"
        raise ValueError(f"{name} must be {limit}, not {value}")
    return int(value)


def checked_seed(name: str, value: Any) -> int:
    return integer(name, value, least=0, most=2**64 - 1)


def check_callable(name: str, value: Any, *, optional: bool = False) -> None:
    if not (callable(value) or (optional and value is None)):
        raise TypeError(f"{name} must be callable, not {value!r}")


def choice(name: str, value: Any, options: Collection[Any]) -> None:
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def numeric_array(name: str, data: Any) -> NDArray[Any]:
    """`data` as an array of real numbers, without a copy where it is one already."""
    if hasattr(data, "tocsr"):
        raise TypeError(f"{name} must be dense, not a sparse matrix")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        array = np.asarray(data)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of numbers, with none missing: {error}"
        ) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not values of type {array.dtype}")
    return array


def refuse_rows(
    name: str, values: NDArray[Any], is_bad: NDArray[np.bool_], requirement: str, unit: str = "row"
) -> None:
    """Raise for the first entry of `values` that `is_bad`."""
    if np.count_nonzero(is_bad):  # Quicker than `any` on a small array.
        place = np.unravel_index(np.argmax(is_bad), is_bad.shape)
        raise ValueError(f"{name} must be {requirement}, but {unit} {place[0]} is {describe(values[place])}")


def describe(value: Any) -> str:
    return "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"{value:g}"


def finite_array(name: str, data: Any, shape: tuple[int, ...] | None, unit: str = "row") -> Array:
    """A float64 array of the given shape, or a vector of any length; a column counts as a vector."""
    array = numeric_array(name, data)
    if array.ndim == 2 and array.shape[1] == 1 and (shape is None or len(shape) == 1):
        array = array[:, 0]
    if array.shape != shape and not (shape is None and array.ndim == 1):
        raise ValueError(f"{name} must have shape {shape or '(n,)'}, not {array.shape}")
    array = in_place(array, np.float64)
    if not core.magnitude_range(array)[0] <= LARGEST:
        refuse_rows(name, array, ~(np.abs(array) <= LARGEST), f"finite and within ±{LARGEST:g}", unit)
    return array


def nonnegative_array(name: str, data: Any, length: int, unit: str = "row") -> Array:
    array = finite_array(name, data, (length,), unit)
    if array.min() < 0:
        refuse_rows(name, array, array < 0, "nonnegative", unit)
    return array
