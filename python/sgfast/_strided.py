"""Dense numbers that are not one array of floats in row order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import core
from ._validation import Array


def float_type(dtype: np.dtype[Any]) -> type:
    """The smaller type if it holds every value exactly."""
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


class Strided:
    """An array of any real type and layout, or a list of columns."""

    ndim = 2

    def __init__(self, data: NDArray[Any] | list[NDArray[Any]]) -> None:
        if isinstance(data, list):
            self.shape = len(data[0]), len(data)
            self._dtype = float_type(np.result_type(*{column.dtype for column in data}))
            self._compiled = core.StridedMatrix(tuple(map(_readable, data)))
        else:
            self.shape, self._dtype = (len(data), data.shape[1]), float_type(data.dtype)
            self._compiled = core.StridedMatrix(_readable(data))

    def in_row_order(self) -> tuple[NDArray[Any], tuple[float, float]]:
        """A copy as floats, and its `magnitude_range`."""
        rows: NDArray[Any] = np.empty(self.shape, self._dtype)
        return rows, self._compiled.copy_to(rows)

    def times(self, table: Array) -> Array:
        """As `Matrix.times`, without a copy."""
        return self._compiled.multiply(table.ravel(), table.shape[1]).reshape(-1, table.shape[1])


def interleaved(columns: list[NDArray[Any]]) -> NDArray[Any]:
    """Columns side by side in row order, as floats."""
    return Strided(columns).in_row_order()[0]


def _readable(array: NDArray[Any]) -> NDArray[Any]:
    """The core knows neither half nor long floats, nor other byte orders."""
    is_known = array.dtype.char not in "eg" and array.dtype.isnative and array.flags.aligned
    return array if is_known else array.astype(float_type(array.dtype))
