"""Dask arrays and frames as input. Dask is imported only once one of them has been seen."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._validation import numeric_array
lazy from .piece import Reader
lazy from .rounds import Pieces
lazy from .stream import Stream


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")


def as_blocks(data: Any) -> Any:
    """A Dask array or frame as a Dask array that is split by rows alone."""
    array = data.to_dask_array() if hasattr(data, "to_dask_array") else data
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def distinct(y: Any) -> Any:
    """The sorted distinct values of a Dask array or series."""
    import dask

    blocks = np.ravel(y.to_delayed())
    return np.unique(np.concatenate(dask.compute(*map(dask.delayed(np.unique), blocks))))


def map_rows(function: Callable[[Any], Any], data: Any, dtype: Any, width: int | None = None) -> Any:
    """The lazy array of function(block), which gives one value for each row, or `width` of them."""
    import dask.array

    array = as_blocks(data)
    row_shape = () if width is None else (width,)
    return dask.array.blockwise(
        _Mapping(function, row_shape, dtype),
        "ik"[: 1 + len(row_shape)],
        array,
        "ij"[: array.ndim],
        new_axes={} if width is None else {"k": width},
        concatenate=True,
        meta=np.empty((0, *row_shape), dtype),
    )


class _Mapping:
    def __init__(self, function: Callable[[Any], Any], row_shape: tuple[int, ...], dtype: Any) -> None:
        self.function, self.row_shape, self.dtype = function, row_shape, dtype

    def __call__(self, block: Any) -> Any:
        return self.function(block) if block.shape[0] else np.empty((0, *self.row_shape), self.dtype)


def dask_pieces(reader: Reader, X: Any, y: Any, sample_weight: Any, offset: Any) -> Pieces:
    """On the current client's workers; without a client, a stream that computes one block at a time."""
    import dask
    import distributed

    from .cluster import Cluster

    blocks = _aligned_blocks(X, {"y": y, "sample_weight": sample_weight, "offset": offset})
    try:
        client = distributed.get_client()
    except ValueError:
        return Stream(lambda: (dask.compute(*parts) for parts in blocks), reader)
    return Cluster(client, blocks, reader)


def _aligned_blocks(X: Any, beside: dict[str, Any]) -> list[tuple[Any, ...]]:
    """For each block of rows, the delayed parts of X and of the arrays beside it."""
    import dask.array

    X = as_blocks(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, (rows, features), not shape {X.shape}")
    columns = [X.to_delayed().ravel()]
    for name, data in beside.items():
        if data is None and name != "y":
            columns.append([None] * X.numblocks[0])
            continue
        array: Any = as_blocks(data) if is_dask(data) else numeric_array(name, data)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have an entry for each row of X, not shape {array.shape}")
        # Blocks of unknown length, as the columns of one frame have, are taken to match.
        is_unknown = math.isnan(X.shape[0]) and math.isnan(array.shape[0])
        if not (is_unknown and array.numblocks[0] == X.numblocks[0]):
            X, array = _measured(X), _measured(array)
            if array.shape[0] != X.shape[0]:
                raise ValueError(f"{name} must have {X.shape[0]} rows, as X has, not {array.shape[0]}")
            chunks = X.chunks[0], *array.shape[1:]
            array = array.rechunk(chunks) if is_dask(array) else dask.array.from_array(array, chunks)
        columns.append(array.to_delayed().ravel())
    return list(zip(*columns, strict=True))


def _measured(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if math.isnan(array.shape[0]) else array
