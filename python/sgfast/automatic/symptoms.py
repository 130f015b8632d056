"""What a small sample of X says about the methods that would suit it."""

import numpy as np

from .._native import core
from ..losses import logistic
from ..problems import LinearModel

_SAMPLE = 128  # Rows, and columns.


def weakness_of(problem: LinearModel) -> float:
    """A row's curvature beside the penalty of all the rows. Methods without a factor slow as it grows."""
    curvature = 0.2 if problem.loss == logistic else 1.0
    return curvature * _row_norm(problem) / (problem.n_samples * float(np.min(problem.l2)))


def _row_norm(problem: LinearModel) -> float:
    """The mean of |x|^2 over the rows. An intercept lets dense rows be centred."""
    values = problem._matrix.values
    if problem._matrix.is_sparse:
        sample = values[:: values.size // 2000 | 1].astype(np.float64)
    else:
        sample = values[:: len(values) // 32 | 1, :: problem.n_features // 64 | 1].astype(np.float64)
        sample -= problem.intercept * sample.mean(axis=0)
    return float(np.square(sample).sum()) / max(sample.size, 1) * problem._row_length


def has_uneven_rows(problem: LinearModel) -> bool:
    """Whether some sparse rows are far longer than the rest, as among documents."""
    starts = problem._matrix.starts
    return starts is not None and bool(np.diff(starts).std() > 0.5 * problem._row_length)


def seems_uncorrelated(problem: LinearModel) -> bool:
    """Whether dense columns agree hardly more than by chance, so that a diagonal is as good as a factor."""
    rows, features = problem._matrix.shape
    if problem._matrix.is_sparse or min(rows, features) < _SAMPLE:
        return False
    # Neighbours are the likeliest to agree, so they come in runs of eight.
    runs = np.arange(_SAMPLE // 8)[:, None] * (features // (_SAMPLE // 8)) + np.arange(8)
    sample = problem._matrix.values[:: rows // _SAMPLE][:_SAMPLE].take(runs.ravel(), axis=1).astype(float)
    sample -= problem.intercept * sample.mean(axis=0)
    sizes = np.sqrt(np.square(sample).sum(axis=0))
    if (count := np.count_nonzero(sizes)) < _SAMPLE / 2:
        return False
    sample /= np.where(sizes > 0, sizes, 1.0)
    overlaps = core.row_gram(core.Design(sample, False), np.zeros(_SAMPLE), np.ones(_SAMPLE))
    squares = 2 * np.square(overlaps).sum() - np.square(overlaps.diagonal()).sum()  # Of all correlations.
    excess = (squares - count) / (count * (count - 1)) - 1 / (_SAMPLE - 1)
    return bool(excess < max(0.5 / features, 6e-4))  # The latter is five times its noise.
