"""Class labels of any type as the numbers 0..K-1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .._native import core
from .._validation import Array, finite_array, nonnegative_array

_FEW = 10_000
_SHORT = 1000  # Rows that are quicker to look up one by one.


def factorized(y: Any) -> tuple[NDArray[np.intp] | None, Any]:
    """A long pandas column of names as codes, and the few that they stand for. Any other y has no codes."""
    is_named = hasattr(y, "factorize") and y.ndim == 1 and y.dtype.name in ("category", "str", "string")
    return y.factorize(use_na_sentinel=False) if is_named and len(y) > _SHORT else (None, y)


def distinct_labels(y: NDArray[Any]) -> NDArray[Any]:
    if y.dtype.kind in "biuf":
        # Sorting can outlast a whole fit.
        low, high, are_all = core.extremes(y.astype(np.float64, copy=False))
        if are_all and -_FEW < low < high < _FEW and low.is_integer() and high.is_integer():
            return np.array([low, high], y.dtype)
        if y.dtype.kind == "i" and 0 <= low <= high < _FEW:
            return np.flatnonzero(np.bincount(y)).astype(y.dtype)
        classes = np.unique(y)
        if y.dtype.kind != "f" or (np.isfinite(classes).all() and not (classes % 1).any()):
            return classes
        finite_array("y", y, None)
    elif y.dtype.kind == "O":
        labels = set(y)
        if any(isinstance(label, str) for label in labels):
            if strays := [label for label in labels if not isinstance(label, str)]:
                raise ValueError(f"y has an empty cell, or mixes strings with other labels: {strays[0]!r}")
            return np.array(sorted(labels), object)
    check_classification_targets(y)
    return np.unique(y)


def class_numbers(y: NDArray[Any], classes: NDArray[Any]) -> Array:
    """Every label must be among the sorted `classes`."""
    if len(classes) == 2:
        return (y == classes[1]).astype(np.float64)
    if y.dtype.kind == "O":  # A search would compare each label several times, in Python.
        numbers = {label: k for k, label in enumerate(classes)}
        return np.fromiter(map(numbers.__getitem__, y), np.float64, len(y))
    are_numbers = classes.dtype.kind == "i" and classes[0] == 0 and classes[-1] == len(classes) - 1
    return (y if are_numbers else np.searchsorted(classes, y)).astype(np.float64)


def class_weights(class_weight: Any, classes: NDArray[Any], total_of: Callable[[int], float]) -> Array:
    """A weight for each class, given how to find the total sample weight of each."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.array([total_of(k) for k in range(len(classes))])
        return totals.sum() / (len(classes) * np.where(totals > 0, totals, np.inf))
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    return nonnegative_array("class_weight", weights, len(classes), "class")
