"""Scoring a grid of penalties on each split, along warm-started paths and without copies of X."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from .._limits import Limits
from .._path import fits_along, scatter_path, suits_scatter
from .._scatter import Scatter
from .._threads import using_threads
from .._validation import Array, number
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..runs import Settings
from . import _lazy
from ._base import LinearEstimator, iterations, mixed_penalty, parameters
from ._reading import Data


@dataclass(frozen=True)
class Fold:
    """Views of the rows on either side of a split."""

    train: LinearModel
    test: LinearModel
    test_rows: Any  # In the user's X.
    train_scatter: Scatter | None = None
    test_scatter: Scatter | None = None


@dataclass(frozen=True)
class Search:
    """The first axes of each field are (folds, l1 ratios, grid)."""

    scores: Array  # Higher is better.
    x: Array
    n_iter: Any


@parameters
class CrossValidated(LinearEstimator):
    """A subclass provides a grid for each l1 ratio, and reads the outcome into its attributes."""

    cv: Any = None
    scoring: Any = None
    n_jobs: int | None = None  # Accepted from existing calls: each fit already uses every thread.

    # The splitter asks for groups itself.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Score each penalty on each split, and refit with the best. `groups` go to the splitter."""
        with using_threads():
            self._check_parameters()
            # Splitters and scorers need whole columns. X alone may stay on a cluster.
            data = self._read(X, *map(_lazy.gathered, (y, sample_weight, offset)))
            splitter = self._splitter(data.y)
            split_params, score_params = self._route(data, _lazy.gathered(groups), params)
            splits = list(splitter.split(data.y[:, None] if is_dask(X) else X, data.y, **split_params))
            if not splits:
                raise ValueError("cv gave no splits")
            (whole,) = self._models(data)
            grids = self._grids(whole)
            scorer = self._scorer(X, data, score_params)
            folds = self._lazy_folds(data, splits) if is_dask(X) else self._folds(whole, splits, grids.size)
            searches: list[tuple[Any, Any, Any]] = []
            for fold in folds:
                searches.append(
                    self._search(fold, grids, scorer(fold), searches[-1][1] if searches else None)
                )
            search = Search(*map(np.array, zip(*searches, strict=True)))
            self._conclude(data, grids, search)
        return self

    def get_metadata_routing(self) -> Any:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            splitter=check_cv(self.cv), method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if callable(self.scoring):
            router.add(scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    # What a subclass provides.

    def _ratios(self) -> Array:
        raise NotImplementedError

    def _grids(self, whole: LinearModel) -> Array:
        """The values to try, shaped (l1 ratios, grid)."""
        raise NotImplementedError

    def _strength(self, value: float, total_weight: float) -> float:
        return value

    def _default_score(self, fold: Fold) -> Callable[[Array], float]:
        """Minus the mean deviance, which for least squares is the squared error."""
        objective = fold.test._objective()
        return lambda x: -2 * objective.evaluate(x).value

    def _conclude(self, data: Data, grids: Array, search: Search) -> None:
        raise NotImplementedError

    # The search.

    _chosen = (1.0, 0.0)  # The value from the grid, and the l1 ratio.

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        return mixed_penalty(self._strength(self._chosen[0], total_weight), self._chosen[1])

    def _check_parameters(self) -> None:
        self.__dict__.pop("_chosen", None)
        super()._check_parameters()
        for ratio in self._ratios():
            mixed_penalty(1.0, ratio)

    def _splitter(self, y: Array) -> Any:
        if self.cv is None and is_classifier(self):  # Five folds, or as many as the classes can fill.
            return StratifiedKFold(int(np.clip(np.bincount(y.astype(np.intp)).max(), 2, 5)))
        return check_cv(self.cv, y, classifier=is_classifier(self))

    def _route(self, data: Data, groups: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The metadata for the splitter and for the scorer."""
        params |= {} if groups is None else {"groups": groups}
        weights = self._fitting_weights(data)
        weighting = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params, **(weighting if callable(self.scoring) else {}))
            if callable(self.scoring):
                return routed["splitter"]["split"], routed["scorer"]["score"]
            params = routed["splitter"]["split"]
        elif unknown := params.keys() - {"groups"}:
            raise ValueError(f"passing {sorted(unknown)} to fit needs enable_metadata_routing=True")
        return params, weighting

    def _unit_model(self, model: LinearModel, ratio: float) -> LinearModel:
        factors = self._feature_factors()
        return model._with_penalty((1 - ratio) * factors, ratio * factors)

    def _folds(self, whole: LinearModel, splits: list[Any], fits: int) -> Iterator[Fold]:
        whole = (whole if self._method else whole._compressed())._with_penalty(0.0, 0.0)
        every_row = places = np.arange(whole._matrix.shape[0])
        if whole._rows is not None:  # Rows of weight 0 have left the model.
            places = np.full(len(every_row), -1)
            places[whole._rows] = np.arange(whole.n_samples)

        def kept(side: Any) -> Any:
            chosen = places[side]
            chosen = chosen if whole._rows is None else chosen[chosen >= 0]
            if len(chosen) == 0:
                raise ValueError("a split of cv has no row of positive weight on one of its sides")
            return chosen

        sides = [(kept(train), kept(test)) for train, test in splits]
        has_scatter = self._method is None and suits_scatter(whole, fits)
        scatters = _fold_scatters(whole, sides) if has_scatter else [(None, None)] * len(sides)
        for (train, test), split, pair in zip(sides, splits, scatters, strict=True):
            yield Fold(whole._with_rows(train), whole._with_rows(test), every_row[split[1]], *pair)

    def _lazy_folds(self, data: Data, splits: list[Any]) -> Iterator[Fold]:
        """On a cluster, a row is left out by giving it no weight."""
        weights, rows = self._fitting_weights(data), np.arange(len(data.y))
        for split in splits:
            counts = (np.bincount(rows[side], minlength=len(rows)) for side in split)
            train, test = (
                self._model(data, data.y, count if weights is None else count * weights) for count in counts
            )
            yield Fold(train, test._with_penalty(0.0, 0.0), rows[split[1]])

    def _search(
        self, fold: Fold, grids: Array, score: Callable[[Array], float], guides: Array | None
    ) -> tuple[Any, Any, Any]:
        """One fold's part of a `Search`. `guides` holds another fold's solutions."""
        scores, n_iter = np.empty(grids.shape), np.empty(grids.shape, np.int32)
        points = np.empty((*grids.shape, fold.train.size))
        for r, ratio in enumerate(self._ratios()):
            strengths = np.array([self._strength(value, fold.train._total_weight) for value in grids[r]])
            order = np.argsort(-strengths, kind="stable")
            guide = None if guides is None else guides[r, order]
            model = self._unit_model(fold.train, ratio)
            points[r, order], n_iter[r, order] = self._path(
                model, strengths[order], fold.train_scatter, guide
            )
            if fold.test_scatter is not None and self.scoring is None:
                scores[r] = -fold.test_scatter.mean_squares(points[r])
            else:
                scores[r] = list(map(score, points[r]))
        return scores, points, n_iter

    def _path(
        self, model: LinearModel, strengths: Array, scatter: Scatter | None, guide: Array | None
    ) -> tuple[Any, Any]:
        """The solution at each strength, and its iterations."""
        settings = Settings(None, None if self.tol is None else number("tol", self.tol), self._seed())
        limits = Limits.checked(model, None, None, self.max_time)
        solved = None if scatter is None else scatter_path(model, strengths, scatter, settings)
        if solved is not None and len(solved.x) == len(strengths):
            return solved.x, solved.rounds  # On small data, a `Result` costs more than its fit.
        results = fits_along(model, strengths, self._method, settings, limits, solved, guide)
        points, counts = zip(*((result.x, iterations(result)) for result in results), strict=True)
        return points, counts

    def _scorer(self, X: Any, data: Data, params: dict[str, Any]) -> Callable[[Fold], Any]:
        """A function of a fold, which gives the function that scores parameters on it."""
        if self.scoring is None and not is_classifier(self):
            return self._default_score
        scorer = get_scorer(self.scoring or "accuracy")
        y = self.classes_[data.y.astype(np.intp)] if is_classifier(self) else data.y
        # A scorer of scikit-learn's own making only hands X back to us, and so needs no copy of its rows.
        may_read_X = not type(scorer).__module__.startswith("sklearn.")
        if may_read_X and is_dask(X):
            raise TypeError("on Dask input, scoring must be a name or come from make_scorer")

        def on_fold(fold: Fold) -> Callable[[Array], float]:
            rows = fold.test_rows
            held_out = _safe_indexing(X, rows) if may_read_X else rows
            fold_params = {
                name: _safe_indexing(values, rows) if np.shape(values)[:1] == y.shape else values
                for name, values in params.items()
            }
            candidate = _Candidate(self, data, rows, held_out)
            return lambda x: scorer(candidate.at(x), held_out, y[rows], **fold_params)

        return on_fold

    def _refit(self, data: Data, value: float, ratio: float, x0: Array) -> None:
        self._chosen = float(value), float(ratio)
        (model,) = self._models(data)
        self._store(data, [self._solve(model, x0)])


def _fold_scatters(whole: LinearModel, sides: list[tuple[Any, Any]]) -> Iterator[tuple[Scatter, Scatter]]:
    """The scatters of each split's two sides. For K-fold splits, they cost one visit to each row in all."""
    origin = Scatter.origin_for(whole)

    def scatter_of(rows: Any) -> Scatter:
        return Scatter.of(whole._with_rows(rows), origin)

    def is_partition(parts: Any) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=whole.n_samples) == 1).all())

    tests: Iterable[Scatter] = (scatter_of(test) for _, test in sides)
    if len(sides) <= 10 and is_partition([test for _, test in sides]):
        tests = list(tests)
        total = sum(tests[1:], tests[0])
    else:
        total = Scatter.of(whole, origin)
    for pair, test in zip(sides, tests, strict=True):
        yield total - test if is_partition(pair) else scatter_of(pair[0]), test


class _Candidate:
    """Shows parameters to a scorer as a fitted estimator, which knows the offsets of the held-out rows."""

    def __init__(self, owner: LinearEstimator, data: Data, rows: Any, held_out: Any) -> None:
        self._owner, self._data, self._rows, self._held_out = owner, data, rows, held_out
        self._offset = 0.0 if data.offset is None else data.offset[rows].reshape(len(rows), -1)

    def at(self, x: Array) -> LinearEstimator:
        estimator = copy.copy(self._owner)
        estimator._set_parameters(self._data, [x])
        features, table = self._data.X, estimator._table()
        if is_dask(features):
            scores = _lazy.scores(features, table, None).compute()[self._rows] + self._offset
        else:
            scores = features.times(table, self._rows) + self._offset
        elsewhere = copy.copy(estimator)._scores
        estimator.__dict__["_scores"] = lambda X, offset: (
            scores if X is self._held_out else elsewhere(X, offset)
        )
        return estimator
