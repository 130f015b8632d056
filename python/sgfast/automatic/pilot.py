"""A fit to a fraction of the rows, as a start that leaves only the last Newton steps to take on all."""

import numpy as np

from .._validation import Array
from ..losses import squared
from ..problems import LinearModel
from ..problems.base import Trait

_SHARE = 16
_ROWS_PER_PARAMETER = 30
# Rows that count, by their size: for each column, and for each feature among an output's slopes.
_ROWS_PER_COLUMN, _ROWS_PER_SLOPE = 100, 4


def deserves_pilot(problem: LinearModel) -> bool:
    """Tall, dense and not quadratic. In sparse data, a fraction of the rows would miss the rare columns."""
    is_tall = problem.n_samples > 20_000 + _ROWS_PER_PARAMETER * _SHARE * problem.size
    is_curved = problem.loss.is_smooth and problem.loss != squared
    return is_tall and is_curved and problem._has(Trait.LINEAR) and not problem._matrix.is_sparse


def pilot_model(problem: LinearModel) -> LinearModel | None:
    """None where it would mislead, since few of its rows carry some column, class or count."""
    rows = np.arange(0, problem.n_samples - _SHARE, _SHARE)
    rows += rows // _SHARE % 13  # Out of step with any period in the data.
    part = problem._with_rows(rows)
    moments = part._objective().moments()
    if (len(rows) * moments.spread < _ROWS_PER_COLUMN * part._typical_entries(moments.mean) ** 2).any():
        return None
    slopes = np.abs(part._slopes(problem._head_start())).reshape(len(rows), -1)
    is_shared = slopes.sum(axis=0) ** 2 > _ROWS_PER_SLOPE * part.n_features * np.square(slopes).sum(axis=0)
    return part if is_shared.all() else None


def holds_on_all(problem: LinearModel, part: LinearModel, x: Array) -> bool:
    """One outlier among the other rows could make the `part`'s fit a far worse start than none."""
    return problem._objective().value(x) < part._objective().value(problem._head_start())
