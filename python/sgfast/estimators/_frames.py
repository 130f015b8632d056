"""pandas and Polars frames as matrices: numbers as they are, and a sparse indicator for each level."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from .._matrix import Matrix, as_matrix, interleaved

# The levels of each categorical column, by its position.
type Levels = dict[int, list[Any]]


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
        self.names = list(X.columns)
        self.shape = X.shape
        if 0 in self.shape:
            raise ValueError(f"X is empty: its shape is {self.shape}")
        is_pandas = frame_library(X) == "pandas"
        series = [column for _, column in X.items()] if is_pandas else X.get_columns()
        read = _read_pandas if is_pandas else _read_polars
        parts = [read(column, declared) for column in series]
        self._columns = [values for values, _ in parts]
        self.levels: Levels = {j: levels for j, (_, levels) in enumerate(parts) if levels is not None}
        self._native = X

    def encode(self, levels: Levels, references: Sequence[int]) -> Matrix:
        """The matrix with a feature for each of `levels`, bar the first in the `references` columns."""
        for j in levels.keys() ^ self.levels.keys():
            then, now = ("categories", "numbers") if j in levels else ("numbers", "categories")
            raise ValueError(f"column {self.names[j]!r} held {then} during fit, but now holds {now}")
        try:
            return as_matrix(self._sparse(levels, references) if levels else self._dense())
        except ValueError:
            self._refuse_missing_numbers()
            raise

    def _dense(self) -> NDArray[Any]:
        if all(column.dtype == self._columns[0].dtype and not column.flags.forc for column in self._columns):
            return self._native.to_numpy()  # The frame wraps an array that is already in row order.
        return interleaved(self._columns)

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
        entries = interleaved(values).ravel(), interleaved(places, index_type).ravel(), starts
        return csr_array(entries, shape=(rows, width))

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
