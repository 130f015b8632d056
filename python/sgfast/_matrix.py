"""The user's X, checked and in a layout that the core reads in place."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from ._native import core
from ._strided import Strided, float_type
from ._validation import LARGEST, SMALLEST, Array, describe, in_place, numeric_array

_FEWEST_TO_COMPRESS = 100_000  # Entries.
_CACHED_ROWS = 20_000  # With fewer, SciPy converts CSC as quickly as the core does.
_DENSEST_TO_COMPRESS = 0.12
_MOST_ROOM = 2**28  # An array that needs more may be a map of a file that memory cannot hold.


@dataclass(frozen=True)
class Matrix:
    """A C-ordered array of float32 or float64, or the three arrays of a canonical CSR matrix."""

    shape: tuple[int, int]
    values: NDArray[Any]
    columns: NDArray[Any] | None = None
    starts: NDArray[Any] | None = None

    @property
    def is_sparse(self) -> bool:
        return self.starts is not None

    def design(self, intercept: bool, rows: Any = None) -> Any:
        if rows is not None:
            return self.design(intercept).select(rows)
        if self.is_sparse:
            return core.Design(self.values, self.columns, self.starts, self.shape[1], intercept)
        return core.Design(self.values, intercept)

    def times(self, table: NDArray[np.float64], rows: Any = None) -> NDArray[np.float64]:
        """The predictions of a column of coefficients, and then an intercept, for each output."""
        return self.design(True, rows).multiply(table.ravel(), table.shape[1]).reshape(-1, table.shape[1])

    def narrowed(self, also: Any = (), most: int = 2**62) -> tuple[Matrix, Any]:
        """A sparse matrix on only the features that it stores and `also` those, and that list.

        The list is empty, and the matrix of no use, if there are more than `most`.
        """
        assert self.columns is not None
        columns, width = np.empty_like(self.columns), self.shape[1]
        features = core.renumber_columns(self.columns, width, np.asarray(also, np.intp), most, columns)
        return Matrix((self.shape[0], len(features)), self.values, columns, self.starts), features

    @cached_property
    def compressed(self) -> Matrix | None:
        """A large array that is mostly zeros, as CSR."""
        if self.is_sparse or self.values.size < _FEWEST_TO_COMPRESS:
            return None
        sample = self.values[:: self.shape[0] // 50 + 1, :: self.shape[1] // 500 | 1]
        room = int(2 * _DENSEST_TO_COMPRESS * self.values.size)  # Only what is written takes up memory.
        if np.count_nonzero(sample != 0) > _DENSEST_TO_COMPRESS * sample.size or room > _MOST_ROOM:
            return None
        values, columns = np.empty(room, self.values.dtype), np.empty(room, np.int32)
        starts = np.empty(self.shape[0] + 1, np.int32)
        count = core.compress_rows(self.values, values, columns, starts)
        return Matrix(self.shape, values[:count], columns[:count], starts) if count > 0 else None

    def as_array(self) -> Any:
        """A view, as NumPy or SciPy holds it."""
        return (
            csr_array((self.values, self.columns, self.starts), self.shape) if self.is_sparse else self.values
        )

    def locate(self, entry: int) -> tuple[int, int]:
        """The row and column of an entry of the flattened `values`."""
        if self.starts is None or self.columns is None:
            return divmod(entry, self.shape[1])
        return int(np.searchsorted(self.starts, entry, side="right")) - 1, int(self.columns[entry])


@dataclass(frozen=True)
class _Unconverted:
    """A CSC or COO matrix, whose conversion would take far longer than a product."""

    X: Any
    shape: tuple[int, int]

    def times(self, table: Array) -> Array:
        products = self.X @ table[:-1]
        products += table[-1]
        return products.astype(np.float64, copy=False)

    def converted(self) -> Matrix:
        rows, features = self.shape
        if self.X.format != "csc" or rows < _CACHED_ROWS or self.X.nnz < 16 * features:
            return _csr(self.X.tocsr())
        source: Any = _csr(self.X.T)
        return Matrix(self.shape, *core.transposed(source.values, source.columns, source.starts, rows))


type Operand = Matrix | Strided | _Unconverted


def as_operand(X: Any) -> Operand:
    """X for one product with `times`, so not copied if that can be helped. Its values are not checked."""
    is_sparse = hasattr(X, "tocsr")
    if not (is_sparse or isinstance(X, Strided)):
        X = numeric_array("X", X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, (rows, features), not shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"X is empty: its shape is {X.shape}")
    if isinstance(X, Strided):
        return X
    if not is_sparse:
        is_viewable = X.flags.c_contiguous and X.flags.aligned and X.dtype == float_type(X.dtype)
        return Matrix(X.shape, X) if is_viewable else Strided(X)
    if X.format == "csr":
        return _csr(X)
    X = _with_checked_indices(X)
    if X.format in ("csc", "coo") and len(numeric_array("X", X.data)) > X.shape[1]:
        return _Unconverted(X, X.shape)
    return _csr(X.tocsr())


def as_matrix(X: Any) -> Matrix:
    return X if isinstance(X, Matrix) else checked_matrix(as_operand(X))


def checked_matrix(operand: Operand) -> Matrix:
    if isinstance(operand, Strided):
        values, sizes = operand.in_row_order()
        matrix = Matrix(operand.shape, values)
    else:
        matrix = operand if isinstance(operand, Matrix) else operand.converted()
        sizes = core.magnitude_range(matrix.values)
    _check_values(matrix, *sizes)
    return matrix


def _csr(X: Any) -> Matrix:
    values = numeric_array("X", X.data)
    if X.indices.dtype.kind not in "iu" or X.indptr.dtype.kind not in "iu":
        raise ValueError("X is a corrupt CSR matrix: its indices are not integers")
    is_narrow = X.indices.dtype == X.indptr.dtype == np.int32 and len(values) < 2**31
    index_type = np.int32 if is_narrow else np.int64
    rows, features = X.shape
    indptr = X.indptr
    if (
        indptr.shape != (rows + 1,)
        or indptr[0] != 0
        or not 0 <= (stored := int(indptr[-1])) <= min(len(values), len(X.indices))
    ):
        raise ValueError("X is a corrupt CSR matrix: indptr does not match its shape, indices and data")

    starts, columns = in_place(indptr, index_type), in_place(X.indices[:stored], index_type)
    values = in_place(values[:stored], float_type(values.dtype))
    matrix = Matrix((rows, features), values, columns, starts)
    if core.is_canonical(columns, starts, features):
        return matrix
    if (backwards := starts[1:] < starts[:-1]).any():
        raise ValueError(f"X is a corrupt CSR matrix: indptr decreases at row {np.argmax(backwards)}")
    if columns.min() < 0 or columns.max() >= features:
        row, column = matrix.locate(int(np.argmax((columns < 0) | (columns >= features))))
        raise ValueError(
            f"X is a corrupt CSR matrix: row {row} has column index {column}, outside 0..{features - 1}"
        )

    tidy = csr_array((values, columns, starts), shape=X.shape, dtype=np.float64, copy=True)
    tidy.sum_duplicates()
    return _csr(tidy)


def _with_checked_indices(X: Any) -> Any:
    """SciPy's converters and products trust their indices, and crash on bad ones."""
    try:
        if hasattr(X, "check_format"):
            copy.copy(X).check_format(full_check=True)
        elif X.format == "coo":
            X = type(X)(
                (X.data.astype(np.result_type(X.dtype, np.float64), copy=False), X.coords), shape=X.shape
            )
    except ValueError as error:
        raise ValueError(f"X is a corrupt {X.format.upper()} matrix: {error}") from None
    return X


def _check_values(matrix: Matrix, largest: float, smallest: float) -> None:
    if not largest <= LARGEST:
        flat = matrix.values.reshape(-1)
        entry = int(np.argmax(~(np.abs(flat) <= np.float64(LARGEST))))
        row, column = matrix.locate(entry)
        raise ValueError(
            f"X must be finite and within ±{LARGEST:g}, but row {row}, column {column} "
            f"is {describe(flat[entry])}"
        )
    if smallest < SMALLEST:
        if matrix.columns is None:
            sizes = np.maximum(matrix.values.max(axis=0), -matrix.values.min(axis=0))
        else:
            sizes = np.zeros(matrix.shape[1])
            np.maximum.at(sizes, matrix.columns, np.abs(matrix.values))
        for column in np.flatnonzero((sizes > 0) & (sizes < SMALLEST)).tolist():
            raise ValueError(
                f"column {column} of X is too small to square: its largest value is {sizes[column]:g}, "
                f"below {SMALLEST:g}. Rescale it."
            )
