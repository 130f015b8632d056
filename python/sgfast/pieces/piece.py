"""One piece of a data set, checked."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._matrix import as_matrix
from .._native import core
from .._strided import Strided
from .._validation import Array, finite_array, nonnegative_array, numeric_array
from ..losses import Loss, Softmax
from ..problems.linear import LinearModel


@dataclass(frozen=True)
class Layout:
    """What all the pieces must agree on. None stands for "not known yet"."""

    features: int | None = None
    names: tuple[str, ...] | None = None  # Of a frame's columns.
    offset_shape: tuple[int, ...] | None = None  # Of one row's offset.

    def joined(self, other: Layout) -> Layout:
        if self == other:
            return self
        meanings = {
            "features": "number of columns",
            "names": "column names",
            "offset_shape": "offset's shape",
        }
        agreed = {}
        for name, meaning in meanings.items():
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine is not None and theirs is not None and mine != theirs:
                raise ValueError(
                    f"the {meaning} changed between pieces, from {mine!s:.200} to {theirs!s:.200}"
                )
            agreed[name] = theirs if mine is None else mine
        return Layout(**agreed)


@dataclass(frozen=True)
class Digest:
    """Tells whether two passes saw the same rows, in whatever order and pieces."""

    rows: int = 0
    fingerprint: int = 0

    def __add__(self, other: Digest) -> Digest:
        return Digest(self.rows + other.rows, (self.fingerprint + other.fingerprint) % 2**64)

    def require(self, first: Digest) -> None:
        if self != first:
            change = "other values" if self.rows == first.rows else f"{self.rows} rows, not {first.rows},"
            hint = ": each call of the source must return a fresh iterator" if self.rows == 0 else ""
            raise ValueError(f"the data changed: it gave {change} on a later pass{hint}")


@dataclass(frozen=True)
class Piece:
    layout: Layout = Layout()
    digest: Digest = Digest()
    labels: Array = field(default_factory=lambda: np.empty(0))  # y as the user gave it.
    model: LinearModel | None = None  # Without a penalty. None if no row has any weight.

    def arrays(self) -> list[Any]:
        """All that a round reads, some of which may be the user's own memory."""
        if self.model is None:
            return []
        matrix = self.model._matrix
        arrays = matrix.values, matrix.columns, matrix.starts, self.model._y, self.model._offset
        return [array for array in arrays if array is not None]

    def __sizeof__(self) -> int:
        """Dask goes by this when it places tasks and spills to disk."""
        return sum(array.nbytes for array in self.arrays())


@dataclass(frozen=True)
class Reader:
    """Turns what a source yields into a `Piece`."""

    loss: Loss
    intercept: bool

    def __call__(self, number: int, parts: Any) -> Piece:
        try:
            if not isinstance(parts, tuple | list) or not 2 <= len(parts) <= 4:
                found = f"{len(parts)} items" if isinstance(parts, tuple | list) else type(parts).__name__
                raise TypeError(f"expected (X, y) or (X, y, sample_weight, offset), not {found}")
            return self._checked(*parts)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"piece {number}: {error}") from None

    def _checked(self, X: Any, y: Any, weights: Any = None, offset: Any = None) -> Piece:
        is_arrow = hasattr(type(X), "column_names")
        names = X.column_names if is_arrow else getattr(X, "columns", None)
        if is_arrow and names:  # Several times faster than Arrow's own conversion.
            X = Strided([numeric_array("X", column) for column in X.columns])
        elif not hasattr(X, "tocsr"):
            X = numeric_array("X", X)
        if X.shape[:1] == (0,) and np.size(y) == 0:
            return Piece()
        matrix = as_matrix(X)
        rows, features = matrix.shape
        y = finite_array("y", y, (rows,))
        weights = None if weights is None else nonnegative_array("sample_weight", weights, rows)
        has_weight = weights is None or weights.any()
        loss = self.loss
        if loss == Softmax() and np.ndim(offset) == 2:  # A piece may lack the last classes.
            loss = replace(loss, classes=np.shape(offset)[1])
        model = LinearModel(
            matrix,
            y,
            loss=loss,
            intercept=self.intercept,
            sample_weight=weights if has_weight else None,
            offset=offset,
        )
        layout = Layout(
            features,
            None if names is None else tuple(map(str, names)),
            None if model._offset is None else model._offset.shape[1:],
        )
        if not has_weight:
            return Piece(layout, Digest(), y)

        # Weights of 1 and offsets of 0 hash as if they had not been given.
        kept_weights = np.ones(model.n_samples) if weights is None else weights[weights > 0]
        beside = [model._y, kept_weights] + ([] if model._offset is None else [model._offset])
        tables = [core.Design(array.reshape(model.n_samples, -1), False) for array in beside]
        return Piece(layout, Digest(model.n_samples, core.fingerprint([model._design(), *tables])), y, model)
