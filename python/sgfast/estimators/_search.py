"""Scoring a grid of penalties on each split, along warm-started paths and without copies of X."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from .._limits import Limits
from .._threads import using_threads
from .._validation import Array, number
from ..along import fits_along
from ..along.from_sums import scatter_path, suits_scatter
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing
from ..runs import Settings
from . import _lazy
from ._base import LinearEstimator, iterations, mixed_penalty, parameters
from ._folds import Fold, folds_of
from ._reading import Data
from ._side_by_side import Stop, fits_at_once, side_by_side


@dataclass(frozen=True)
class Search:
    """The first axes of `scores`, `paths` and `n_iter` are (folds, l1 ratios, grid)."""

    scores: Array  # Higher is better.
    paths: list[Array]  # Of every fold or of the first, among the features that `narrowing` keeps.
    n_iter: Any
    narrowing: Narrowing


@parameters
class CrossValidated(LinearEstimator):
    """A subclass provides a grid for each l1 ratio, and reads the outcome into its attributes."""

    cv: Any = None
    scoring: Any = None
    n_jobs: int | None = None  # Accepted from existing calls: the search already uses every thread.

    _keeps_every_path: ClassVar[bool] = False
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
            narrowing = Narrowing.if_worthwhile(whole, self._method)
            whole = narrowing.model(whole._with_penalty(self._feature_factors(), 0.0))
            grids = self._grids(whole)
            scorer = self._scorer(X, data, score_params, narrowing)
            folds = self._lazy_folds(data, splits) if is_dask(X) else self._folds(whole, splits, grids.size)
            self._conclude(data, grids, Search(*self._search(folds, grids, scorer), narrowing))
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

    @staticmethod
    def _unit_model(model: LinearModel, ratio: float) -> LinearModel:
        """During the search, a model's l2 holds the features' penalty factors."""
        return model._with_penalty((1 - ratio) * model.l2, ratio * model.l2)

    def _folds(self, whole: LinearModel, splits: list[Any], fits: int) -> Iterator[Fold]:
        whole = whole if self._method else whole._compressed()
        least_sparse = self._unit_model(whole, self._ratios().min())
        return folds_of(whole, splits, self._method is None and suits_scatter(least_sparse, fits))

    def _lazy_folds(self, data: Data, splits: list[Any]) -> Iterator[Fold]:
        """On a cluster, a row is left out by giving it no weight."""
        weights, rows = self._fitting_weights(data), np.arange(len(data.y))
        for split in splits:
            counts = (np.bincount(rows[side], minlength=len(rows)) for side in split)
            train, test = (
                self._model(data, data.y, count if weights is None else count * weights) for count in counts
            )
            yield Fold(
                train._with_penalty(self._feature_factors(), 0.0),
                test._with_penalty(0.0, 0.0),
                rows[split[1]],
            )

    def _search(
        self, folds: Iterator[Fold], grids: Array, scorer: Callable[[Fold], Any]
    ) -> tuple[Array, list[Array], Any]:
        """The fields of a `Search`. The first fold's solutions guide the others."""
        settings = Settings(None, None if self.tol is None else number("tol", self.tol), self._seed())
        first = next(folds)
        guides, n_iter = self._paths(first, grids, settings, None, None)
        scores, paths, counts = [self._scored(first, guides, scorer)], [guides], [n_iter]
        together = 1 if self._method else fits_at_once(first.train)
        del first
        for group in batched(folds, together, strict=False):
            jobs = [partial(self._paths, fold, grids, settings, guides) for fold in group]
            for fold, (points, n_iter) in zip(group, side_by_side(jobs), strict=True):
                scores.append(self._scored(fold, points, scorer))
                counts.append(n_iter)
                if self._keeps_every_path:
                    paths.append(points)
        return np.array(scores), paths, np.array(counts)

    def _scored(self, fold: Fold, points: Array, scorer: Callable[[Fold], Any]) -> Any:
        if fold.test_scatter is not None and self.scoring is None:
            return [-fold.test_scatter.mean_squares(path) for path in points]
        score = scorer(fold)
        return [[score(x) for x in path] for path in points]

    def _paths(
        self, fold: Fold, grids: Array, settings: Settings, guides: Array | None, stop: Stop | None
    ) -> tuple[Array, Any]:
        """The solution at each place in the grids, and its iterations."""
        points, n_iter = np.empty((*grids.shape, fold.train.size)), np.empty(grids.shape, np.int32)
        limits, scatter = Limits.checked(fold.train, None, None, self.max_time), fold.train_scatter
        for r, ratio in enumerate(self._ratios()):
            strengths = np.array([self._strength(value, fold.train._total_weight) for value in grids[r]])
            order = np.argsort(-strengths, kind="stable")
            model, strengths = self._constrained(self._unit_model(fold.train, ratio)), strengths[order]
            solved = None if scatter is None else scatter_path(model, strengths, scatter, settings)
            # On small data, a `Result` costs more than its fit.
            if solved is not None and len(solved.x) == len(strengths):
                points[r, order], n_iter[r, order] = solved.x, solved.rounds
                continue
            guide = None if guides is None else guides[r, order]
            results = fits_along(model, strengths, self._method, settings, limits, solved, guide, stop)
            for place, result in zip(order, results, strict=False):
                points[r, place], n_iter[r, place] = result.x, iterations(result)
        return points, n_iter

    def _scorer(
        self, X: Any, data: Data, params: dict[str, Any], narrowing: Narrowing
    ) -> Callable[[Fold], Any]:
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
            return lambda x: scorer(candidate.at(narrowing.widen(x)), held_out, y[rows], **fold_params)

        return on_fold

    def _refit(self, data: Data, value: float, ratio: float, x0: Array) -> None:
        self._chosen = float(value), float(ratio)
        (model,) = self._models(data)
        self._store(data, [self._solve(model, x0)])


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
