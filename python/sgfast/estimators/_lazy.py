"""Dask arrays and frames, whose blocks are encoded and scored where they lie."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._matrix import as_matrix
from .._validation import Array, numeric_array
from ..pieces.dask_input import as_blocks, is_dask, map_rows
from ._frames import Frame, Levels, feature_names


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def outline(X: Any) -> Any:
    """Something in memory with the same columns."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, (rows, features), not {X.ndim}")
    return X._meta if is_frame(X) else np.empty((1, X.shape[1]))


def levels_of(X: Any) -> Levels:
    """Those of all the partitions together, in the order of their type if it has one."""
    import dask

    if not is_frame(X) or all(dtype.kind in "biuf" for dtype in X.dtypes):
        return {}
    found: dict[int, set[Any]] = {}
    for levels in dask.compute(*map(dask.delayed(_partition_levels), X.to_delayed())):
        for j, names in levels.items():
            found.setdefault(j, set()).update(names)
    ordered = {}
    for j, seen in sorted(found.items()):
        declared = [level for level in getattr(X.dtypes.iloc[j], "categories", ()) if level in seen]
        ordered[j] = declared if len(declared) == len(seen) else sorted(seen)
    return ordered


def _partition_levels(partition: Any) -> Levels:
    return Frame(partition).levels if len(partition) else {}


def encoded(X: Any, levels: Levels, references: list[int]) -> Any:
    """A Dask array of features, whose blocks are sparse if X has categories."""
    import dask.array

    if not is_frame(X):
        return as_blocks(X)
    width = len(feature_names(X.columns, levels, references))
    encode = dask.delayed(partial(_encoded_partition, levels, references, width))
    blocks = [
        dask.array.from_delayed(encode(partition), (math.nan, width), meta=np.empty((0, 0)))
        for partition in X.to_delayed()
    ]
    return dask.array.concatenate(blocks)


def _encoded_partition(levels: Levels, references: list[int], width: int, partition: Any) -> Any:
    return Frame(partition).matrix(levels, references).as_array() if len(partition) else np.empty((0, width))


def rows_of(name: str, data: Any) -> Any:
    """An array, which is lazy if `data` is."""
    return None if data is None else as_blocks(data) if is_dask(data) else numeric_array(name, data)


def gathered(data: Any) -> Any:
    return as_blocks(data).compute() if is_dask(data) else data


def matched(left: Any, right: Any) -> tuple[Any, Any]:
    """Two arrays, ready for arithmetic. Blocks of unknown length can be, but only if both have the same."""
    unknown = [is_dask(array) and math.isnan(array.shape[0]) for array in (left, right)]
    if all(unknown) and left.numblocks[0] == right.numblocks[0]:
        return left, right
    left, right = (
        a.copy().compute_chunk_sizes() if u else a for a, u in zip((left, right), unknown, strict=True)
    )
    return left, right


def scores(features: Any, table: Array, offset: Any) -> Any:
    products = map_rows(partial(_products, table), features, np.float64, table.shape[1])
    if offset is None:
        return products
    products, offset = matched(products, offset)
    return products + (offset[:, None] if offset.ndim == 1 else offset)


def _products(table: Array, block: Any) -> Array:
    return as_matrix(block).times(table)


def by_rows(function: Callable[[Any], Any], data: Any) -> Any:
    """`function(data)` for one that treats each row alone, and so can be applied lazily."""
    if not is_dask(data):
        return function(data)
    sample = function(np.zeros((1, *data.shape[1:]), data.dtype))
    return map_rows(function, data, sample.dtype, *sample.shape[1:])
