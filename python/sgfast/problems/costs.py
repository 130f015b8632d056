"""What the ways of using a linear model's curvature would cost, in passes over its data.

The unit of work is one multiply-add on scattered memory. A trifling cost counts as 0, and a matrix
too large to hold as infinite.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._native import core
from ..losses import squared
from .base import Trait
from .linear import LinearModel
from .memory import fits_in_memory

_TRIFLE = 2e6
LARGEST_FACTOR = core.largest_factor
_CHOLESKY_SPEED = 150  # size**3 over its work.
_DENSE_GRAM_SPEED = 100  # rows * width**2 over its work.
_CACHED_WIDTH = 700
_CONJUGATE_GRADIENT_PASSES = 80  # About what a diagonal preconditioner needs on kind data.


class Costs:
    def __init__(self, problem: LinearModel) -> None:
        self._problem = problem
        self._is_sparse = problem._matrix.is_sparse
        self._length = problem._row_length + 1
        reading = problem.n_samples * (8 + self._length / (1 if self._is_sparse else 5))
        # With far more features than entries, the work on vectors is most of a pass.
        self._pass = reading * (1 + problem.n_outputs / 4) + 8 * problem.size
        self._rebuilds = 1 if problem.loss == squared else 3

    @cached_property
    def _eliminated(self) -> int:
        return self._problem._design().eliminable_features() if self._is_sparse else 0

    @property
    def _width(self) -> int:
        """The columns that are left once the long category has been eliminated."""
        return self._problem.n_features + self._problem.intercept - self._eliminated

    def _factoring(self, width: int) -> float:
        """Of a matrix that is left once the long category has been eliminated."""
        eliminated = self._eliminated if width < self._problem.size else 0
        border = 2 * width * eliminated  # It is dense, and each use of the factor reads it.
        return width**2 * (width / _CHOLESKY_SPEED + eliminated / _DENSE_GRAM_SPEED) + border

    @property
    def trifle(self) -> float:
        """About what it costs to start and end a run."""
        return _TRIFLE / self._pass

    @property
    def slowdown(self) -> float:
        """Of scattered sums, as their matrix outgrows the cache."""
        return max(1, self._width / _CACHED_WIDTH) if self._is_sparse else 1

    @property
    def sampled(self) -> float:
        """The sampled factors that a whole fit builds."""
        problem, width = self._problem, self._width
        if width**2 * problem.n_outputs > LARGEST_FACTOR**2 or width > max(1000, 2 * problem.n_samples):
            return math.inf
        gram = (
            min(problem.n_samples, 36 * problem.n_features)
            * self._length**2
            / (2 if self._is_sparse else 200)
        )
        work = problem.n_outputs * (gram + self._factoring(width))
        work *= self.slowdown
        return 0.0 if work < _TRIFLE / 4 else self._rebuilds * work / self._pass

    @property
    def kernel(self) -> float:
        """A whole fit through the rows' Gram matrix."""
        if not self._problem._has(Trait.KERNEL):
            return math.inf
        iterating = 15 if self._rebuilds == 1 else 85  # Each use of the factor reads X twice.
        return self.row_factor + iterating

    @property
    def row_factor(self) -> float:
        """That matrix, and the factors that a whole fit makes of it."""
        problem, rows = self._problem, self._problem.n_samples
        if rows > min(problem.n_features, LARGEST_FACTOR):
            return math.inf
        # Sparse rows overlap far more than chance says, since a few features are in most of them.
        overlap = (
            self._length * min(1, 0.1 + self._length / problem.n_features) / 2
            if self._is_sparse
            else self._length / _DENSE_GRAM_SPEED
        )
        return rows**2 * overlap / self._pass + self._rebuilds**2 * self.row_cholesky

    @property
    def row_cholesky(self) -> float:
        """One such factor."""
        return self._problem.n_samples**3 / _CHOLESKY_SPEED / self._pass

    @property
    def newton(self) -> float:
        """One exact Hessian and its factor, which for softmax couples every pair of classes."""
        return self._exact(self._problem.size - (self._eliminated if self._problem.n_outputs == 1 else 0))

    @property
    def scatter(self) -> float:
        """The same, with no category eliminated."""
        return self._exact(self._problem.size)

    def _exact(self, size: int) -> float:
        problem = self._problem
        if size > LARGEST_FACTOR:
            return math.inf
        speed = 2 if self._is_sparse else _DENSE_GRAM_SPEED
        gram = problem.n_samples * (self._length + self._length**2 / speed)
        work = max(1, math.comb(problem.n_outputs, 2)) * gram + self._factoring(size)
        return 0.0 if work < _TRIFLE / 20 else work / self._pass

    @property
    def row_space(self) -> float:
        """Building a `RowSpace`. It is infinite where one would not make the passes much shorter."""
        problem = self._problem
        rows, features = problem.n_samples, problem.n_features
        is_wide = rows <= min(features / 5, LARGEST_FACTOR) and features > 500
        if not (is_wide and problem._is_ridge and problem._is_convex):
            return math.inf
        if problem._has_l1 or self._is_sparse or not fits_in_memory(rows):
            return math.inf
        if problem._is_smoothed_hinge:  # Its multipliers would magnify the rounding of the predictions.
            return math.inf
        if np.max(problem.l2) > 1e30 * np.min(problem.l2):  # Some columns would underflow.
            return math.inf
        return rows**2 * features / _DENSE_GRAM_SPEED / self._pass + self.row_cholesky

    @property
    def has_few_rows(self) -> bool:
        """So few that their Gram matrix is quicker to factor than the columns', however small both are."""
        problem = self._problem
        return problem.n_features > 2 * max(problem.n_samples, 32) and problem._has(Trait.KERNEL)

    @property
    def best_factor(self) -> tuple[float, str]:
        return min((self.sampled, "sampled"), (self.kernel, "kernel"))

    @property
    def favours_diagonal(self) -> bool:
        return self.best_factor[0] > _CONJUGATE_GRADIENT_PASSES


def best_preconditioner(problem: Any) -> str:
    if not problem._has(Trait.LINEAR):
        return problem._best_preconditioner()
    costs = Costs(problem)
    return "diagonal" if costs.favours_diagonal else costs.best_factor[1]
