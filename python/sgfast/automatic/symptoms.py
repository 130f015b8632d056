"""What a small sample of X says about the methods that would suit it."""

from functools import cached_property

import numpy as np

from .._native import core
from .._validation import Array
from ..losses import Tweedie, logistic
from ..problems import LinearModel

STRONG_RIDGE = 0.02  # The `weakness` below which a diagonal needs few passes.
_SAMPLE = 128  # Rows, and columns.
_WELL_CONDITIONED = 12


class Symptoms:
    def __init__(self, problem: LinearModel) -> None:
        self._problem = problem

    @cached_property
    def _squares(self) -> Array:
        """Of some stored entries. An intercept lets dense ones be centred."""
        problem = self._problem
        values = problem._matrix.values
        if problem._matrix.is_sparse:
            return np.square(values[:: values.size // 2000 | 1], dtype=np.float64)
        sample = values[:: len(values) // 32 | 1, :: problem.n_features // 64 | 1].astype(np.float64)
        return np.square(sample - problem.intercept * sample.mean(axis=0))

    @cached_property
    def row_curvature(self) -> float:
        """What one row adds to the Hessian, along itself."""
        problem = self._problem
        curvature = 0.2 if problem.loss == logistic else 1.0
        row_norm = float(self._squares.sum()) / max(self._squares.size, 1) * problem._row_length
        return curvature * row_norm / problem.n_samples

    @cached_property
    def weakness(self) -> float:
        """A row's curvature beside the penalty. Methods without a factor slow as it grows."""
        return self.row_curvature / float(np.min(self._problem.l2))

    @property
    def is_mostly_penalty(self) -> bool:
        """Whether the Hessian is so near the penalty's that even the cheapest factor would save no pass."""
        problem = self._problem
        condition = self.weakness * problem.n_samples
        if condition < _WELL_CONDITIONED and isinstance(problem.loss, Tweedie):
            condition *= max(float(problem._y.mean()), 1.0) ** max(2 - problem.loss.power, 0)
        return condition < _WELL_CONDITIONED

    @cached_property
    def has_huge_entries(self) -> bool:
        """Whether a few dwarf the rest, as an amount does beside counts."""
        squares = self._squares[self._squares > 0]
        return squares.size > 0 and bool(squares.mean() > 3e4 * np.median(squares))

    @cached_property
    def has_uneven_rows(self) -> bool:
        """Whether some sparse rows are far longer than the rest, as among documents."""
        problem = self._problem
        starts = problem._matrix.starts
        return starts is not None and bool(np.diff(starts).std() > 0.5 * problem._row_length)

    @cached_property
    def seems_uncorrelated(self) -> bool:
        """Whether dense columns agree hardly more than by chance, so that a diagonal rivals a factor."""
        problem = self._problem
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
