"""pandas and Polars frames as matrices: numbers as they are, and a sparse indicator for each level."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from .._matrix import Matrix, Operand, as_matrix, as_operand
from .._strided import Strided, float_type, interleaved

# The levels of each categorical column, by its position.
type Levels = dict[int, list[Any]]

_SHORT = 10_000  # A column of fewer rows is quicker to copy than to ask a frame for.


def frame_library(X: Any) -> str | None:
    for kind in type(X).__mro__:
        library = kind.__module__.partition(".")[0]
        if kind.__name__ == "DataFrame" and library in ("pandas", "polars"):
            return library
    return None


class Frame:
    """The columns of a frame, each either numbers or the codes of its levels.

    With `declared`, the levels include those that a column's type allows but no row has.
    """

    def __init__(self, X: Any, declared: bool = False) -> None:
        self.shape = X.shape
        if 0 in self.shape:
            raise ValueError(f"X is empty: its shape is {self.shape}")
        self._native, self._declared, self._is_pandas = X, declared, frame_library(X) == "pandas"
        self.names: list[Any] = X.columns.tolist() if self._is_pandas else X.columns
        self._whole = _whole_pandas(X) if self._is_pandas else _whole_polars(X)
        parts = self._parts if self._whole is None else []
        self.levels: Levels = {j: levels for j, (_, levels) in enumerate(parts) if levels is not None}

    @cached_property
    def _parts(self) -> list[tuple[NDArray[Any], list[Any] | None]]:
        if self._is_pandas:
            return [_read_pandas(column, self._declared) for _, column in self._native.items()]
        return [_read_polars(column, self._declared) for column in self._native.get_columns()]

    @property
    def _columns(self) -> list[NDArray[Any]]:
        return [values for values, _ in self._parts]

    def matrix(self, levels: Levels, references: Sequence[int]) -> Matrix:
        """With a feature for each of `levels`, bar the first in the `references` columns."""
        encoded = self._encoded(levels, references)
        try:
            return as_matrix(encoded)
        except ValueError:
            self._refuse_missing_numbers()
            raise

    def operand(self, levels: Levels, references: Sequence[int]) -> Operand:
        """The same, unchecked."""
        return as_operand(self._encoded(levels, references))

    def _encoded(self, levels: Levels, references: Sequence[int]) -> Any:
        for j in levels.keys() ^ self.levels.keys():
            then, now = ("categories", "numbers") if j in levels else ("numbers", "categories")
            raise ValueError(f"column {self.names[j]!r} held {then} during fit, but now holds {now}")
        if levels:
            return self._sparse(levels, references)
        return Strided(self._columns) if self._whole is None else self._whole

    def _sparse(self, levels: Levels, references: Sequence[int]) -> Any:
        """Every row stores one entry for each column, which is 0 for a reference level."""
        rows = self.shape[0]
        index_type = np.int32 if rows * self.shape[1] < 2**31 else np.int64
        ones = np.ones(rows)
        values, places, width = [], [], 0
        for j, column in enumerate(self._columns):
            if j not in levels:
                values.append(column)
                places.append(np.full(rows, width, index_type))
                width += 1
                continue
            ranks = self._ranks(j, levels[j]) - (j in references)
            if count := len(levels[j]) - (j in references):
                values.append((ranks >= 0).astype(np.float64).take(column) if j in references else ones)
                places.append((width + np.maximum(ranks, 0)).astype(index_type).take(column))
                width += count
        if not width:
            raise ValueError("X has no feature, because each of its columns has just one level")
        starts = np.arange(0, rows * len(values) + 1, len(values), dtype=index_type)
        # Floats of the same size are copied bit for bit.
        columns = interleaved([place.view(f"f{place.itemsize}") for place in places]).view(index_type)
        return csr_array((interleaved(values).ravel(), columns.ravel(), starts), shape=(rows, width))

    def _ranks(self, j: int, known: list[Any]) -> NDArray[np.intp]:
        """Where each of this frame's levels of column j comes among the `known` ones."""
        rank_of = {level: rank for rank, level in enumerate(known)}
        if unseen := [level for level in self.levels[j] if level not in rank_of]:
            raise ValueError(
                f"column {self.names[j]!r} has levels that were not seen during fit: "
                f"{', '.join(map(repr, unseen[:5]))}{', ...' if len(unseen) > 5 else ''}"
            )
        return np.array([rank_of[level] for level in self.levels[j]], np.intp)

    def _refuse_missing_numbers(self) -> None:
        for name, column in zip(self.names, self._columns, strict=True):
            if not (is_finite := np.isfinite(column)).all():
                row = int(np.argmin(is_finite))
                if np.isinf(column[row]):
                    raise ValueError(f"column {name!r} is infinite in row {row}") from None
                raise _empty_cell(name, row) from None


def feature_names(columns: Sequence[Any], levels: Levels, references: Sequence[int]) -> list[str]:
    names = []
    for j, name in enumerate(columns):
        names += (
            [f"{name}[{level}]" for level in levels[j][j in references :]] if j in levels else [str(name)]
        )
    return names


def _empty_cell(name: Any, row: int) -> ValueError:
    return ValueError(
        f"column {name!r} has an empty cell (NaN or null) in row {row}; fill it or drop the row"
    )


def _unusable(name: Any, kind: Any) -> TypeError:
    return TypeError(f"column {name!r} must hold numbers, strings or categories, not {kind} values")


def _whole_pandas(X: Any) -> NDArray[Any] | None:
    """A frame of plain numbers as one array, if it is short or already is one."""
    dtypes = set(X.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    if len(X) < _SHORT:
        return X.to_numpy(float_type(np.result_type(*dtypes)))
    head = X.iloc[:1]
    return X.to_numpy() if np.may_share_memory(head.to_numpy(), head.to_numpy()) else None


def _whole_polars(X: Any) -> NDArray[Any] | None:
    """Nulls come out as NaN."""
    import polars as pl

    is_plain = len(X) < _SHORT and set(X.dtypes) <= {pl.Float64(), pl.Float32(), pl.Int64(), pl.Int32()}
    return X.to_numpy() if is_plain else None


def _read_pandas(column: Any, declared: bool) -> tuple[NDArray[Any], list[Any] | None]:
    if column.dtype.kind in "biuf":
        is_plain = isinstance(column.dtype, np.dtype)
        return column.values if is_plain else column.to_numpy(np.float64, na_value=np.nan), None
    from pandas.api.types import infer_dtype

    kind = infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return column.to_numpy(np.float64, na_value=np.nan), None
    if kind == "categorical":
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
    elif kind == "string":
        codes, levels = column.factorize(sort=True)
    else:
        raise _unusable(column.name, kind)
    if codes.min() < 0:
        raise _empty_cell(column.name, int(np.argmin(codes)))
    return (codes, levels.tolist()) if declared or kind == "string" else _observed(codes, levels.tolist())


def _read_polars(column: Any, declared: bool) -> tuple[NDArray[Any], list[Any] | None]:
    import polars as pl

    if column.has_nulls():
        raise _empty_cell(column.name, column.is_null().arg_max())
    if column.dtype in (pl.String, pl.Categorical):
        column = column.cast(pl.Enum(column.unique().cast(pl.String).sort()))
    if column.dtype == pl.Enum:
        codes, levels = column.to_physical().to_numpy(), column.dtype.categories.to_list()
        return (codes, levels) if declared else _observed(codes, levels)
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise _unusable(column.name, column.dtype)
    return (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy(), None


def _observed(codes: NDArray[Any], levels: list[Any]) -> tuple[NDArray[Any], list[Any]]:
    for step in (61, 1):  # A sample of the rows usually has them all.
        is_seen = np.bincount(codes[::step], minlength=len(levels)) > 0
        if is_seen.all():
            return codes, levels
    return (np.cumsum(is_seen) - 1)[codes], [levels[k] for k in np.flatnonzero(is_seen)]
