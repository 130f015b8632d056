"""Under l1, a wide X has few features in use at a time.

A few fits are made on a copy of the likeliest columns. One product with the whole X then shows which of
them are optimal among all the features, and which columns to take next.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._matrix import Matrix
from .._scatter import Scatter, leading_count, row_weights
from .._validation import Array
from ..losses import squared
from ..problems import LinearModel
from ..problems.base import Trait
from ..problems.narrowing import Narrowing, features_in_use
from ..result import Result
from ..runs import Settings
from .from_sums import WIDEST_SCATTER, results_of, scatter_path
from .warm import warm_fits

_FEWEST_FEATURES, _FEWEST_FITS = 1000, 10
_SPARE_FEATURES = 150  # Or half as many as are in use, if that is more.
_LARGEST_COPY = 20_000_000  # Entries, or an eighth of X if that is more.
_LONGEST_BATCH, _WIDEST_SPAN = 10, 2  # In fits, and as a ratio of their strengths.


def suits_screening(problem: LinearModel, fits: int) -> bool:
    is_dense = problem._has(Trait.LINEAR) and not problem._matrix.is_sparse
    if not (is_dense and problem.loss.is_smooth and problem._is_convex and np.any(problem.l1)):
        return False
    is_large = fits >= _FEWEST_FITS and problem.n_features >= _FEWEST_FEATURES
    return is_large and _most_features(problem) > _SPARE_FEATURES


def screened_fits(
    problem: LinearModel, strengths: Array, settings: Settings, stop: Callable[[], bool] | None
) -> Iterator[Result]:
    """The first fits, for as long as a part of the columns serves."""
    values, width, most = problem._matrix.values, problem.n_features, _most_features(problem)
    x, is_free = problem._start(settings), problem._l1[:width] == 0
    (pulls,) = _pulls(problem, problem, [x])
    held: Any = []
    while len(strengths):
        used = features_in_use([x.reshape(-1, problem.n_outputs)[:width].T])
        pulls[used] = pulls[is_free] = pulls[held] = np.inf
        if (needed := int(np.count_nonzero(pulls == np.inf))) > 0.8 * most:
            return
        size = min(needed + max(_SPARE_FEATURES, needed // 2), most)
        features = np.sort(np.argpartition(pulls, -size)[-size:])
        narrowing = Narrowing(problem, Matrix((len(values), size), values.take(features, 1)), features)
        batch = strengths[: leading_count(strengths[:_LONGEST_BATCH] >= strengths[0] / _WIDEST_SPAN)]
        part = narrowing.model(problem)
        results = _fits(part, batch, replace(settings, x0=narrowing.narrow(x)), stop)
        if len(results) < len(batch):
            return

        each_pulls = _pulls(problem, part, [result.x for result in results])
        is_pulled = each_pulls > batch[:, None]
        is_pulled[:, features] = False
        optimal = leading_count(~is_pulled.any(axis=1))
        yield from map(narrowing.widened, results[:optimal])
        latest = min(optimal, len(batch) - 1)
        x, strengths = narrowing.widen(results[latest].x), strengths[optimal:]
        pulls = each_pulls[latest:].max(axis=0)
        held = [] if optimal else features  # Until a fit holds, the choice only grows.


def _widest_sums(problem: LinearModel) -> int:
    return min(max(3 * problem.n_samples, 600), WIDEST_SCATTER) if problem.loss == squared else 0


def _most_features(problem: LinearModel) -> int:
    """Unless it gives sums, a copy must be far narrower than X to repay the fits that are made again."""
    rows, width = problem._matrix.shape
    return max(min(_widest_sums(problem), _LARGEST_COPY // rows, width), width // 8)


def _fits(
    part: LinearModel, strengths: Array, settings: Settings, stop: Callable[[], bool] | None
) -> list[Result]:
    has_sums = part.n_features <= _widest_sums(part)
    known = results_of(scatter_path(part, strengths, Scatter.of(part), settings)) if has_sums else ()
    return list(warm_fits(part, strengths, None, settings, None, known, None, stop))


def _pulls(whole: LinearModel, part: LinearModel, points: list[Array]) -> Array:
    """For each of the `part`'s points, the strength that would hold each feature of the `whole` at 0."""
    shares = row_weights(whole)[:, None] / whole._total_weight
    slopes = shares * np.column_stack([part._slopes(x).reshape(len(shares), -1) for x in points])
    if whole.intercept:  # A column's large mean would magnify the intercept's error.
        slopes -= shares * slopes.sum(axis=0)
    design = whole._matrix.design(False, whole._rows)
    gradients = design.multiply_transposed(slopes.ravel(), slopes.shape[1])
    falls = np.negative(gradients.reshape(whole.n_features, -1).T, order="C")
    if not whole._is_positive:
        np.abs(falls, out=falls)
    l1 = whole._l1[: whole.n_features]
    falls /= np.where(l1 > 0, l1, np.inf)
    return falls.reshape(len(points), whole.n_outputs, -1).max(axis=1)
