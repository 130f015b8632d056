"""Estimators that choose their penalty by cross-validation."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import get_scorer

from .._grid import strength_grid
from .._native import core
from .._scatter import row_weights
from .._validation import Array, integer, number, numeric_array
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing
from ._base import parameters
from ._folds import Fold
from ._reading import Data
from ._search import CrossValidated, Search
from .classifiers import LogisticClassifier, is_given, l1_share, strength_of
from .glm import DevianceRegressor
from .least_squares import SparseRegressor


@parameters
class _AlphaCV(CrossValidated):
    alphas: Any = 100
    eps: float | None = None

    def _ratios(self) -> Array:
        return np.ravel(numeric_array("l1_ratio", self.l1_ratio)).astype(np.float64)

    def _grids(self, whole: LinearModel) -> Array:
        is_free = self.eps is None
        eps = 1e-3 if is_free else number("eps", self.eps, strict=True)
        # Without l1 no strength is the strongest that matters, so the grid must span more.
        grids = [
            strength_grid(
                self._unit_model(whole, ratio), self.alphas, eps if ratio else eps**2.5, is_free, "alphas"
            )
            for ratio in self._ratios()
        ]
        return -np.sort(-np.array(grids))

    def _conclude(self, data: Data, grids: Array, search: Search) -> None:
        r, k = _best(search.scores.mean(axis=0))
        self._refit(data, grids[r, k], self._ratios()[r], search.narrowing.widen(search.paths[0][r, k]))
        self.alpha_, self.l1_ratio_ = self._chosen
        self.alphas_ = grids if isinstance(self.alphas, Integral) and len(grids) > 1 else grids[0]
        self.scores_ = np.squeeze(np.moveaxis(search.scores, 0, 2))


class _SparseCV(_AlphaCV, SparseRegressor):
    @property
    def mse_path_(self) -> Array:
        """The mean squared error, by l1 ratio, alpha and fold."""
        if self.scoring is not None:
            raise AttributeError("mse_path_ needs scoring=None; see scores_")
        return -self.scores_


@parameters
class ElasticNetCV(_SparseCV):
    """`ElasticNet` at the best of `alphas`, a list or a count, and of `l1_ratio`, a number or a list."""

    l1_ratio: Any = 0.5


@parameters
class LassoCV(_SparseCV):
    """`Lasso` at the best of `alphas`, a list or a count."""

    l1_ratio: ClassVar[float] = 1.0


@parameters
class TweedieRegressorCV(_AlphaCV, DevianceRegressor):
    """`TweedieRegressor` at the `alphas` and `l1_ratio` of least held-out deviance. Poisson is `power=1`."""

    power: float = 0.0
    link: str = "auto"
    l1_ratio: Any = 0.0
    alphas: Any = 20

    @property
    def deviance_path_(self) -> Array:
        """The mean held-out deviance, by l1 ratio, alpha and fold."""
        if self.scoring is not None:
            raise AttributeError("deviance_path_ needs scoring=None; see scores_")
        return -self.scores_


@parameters
class LogisticRegressionCV(CrossValidated, LogisticClassifier):
    """`LogisticRegression` at the best of `alphas` and `l1_ratios`, by accuracy or by `scoring`.

    A count of `alphas` spans 1e4 to 1e-4. `Cs` may be given in their place, as their inverses. Without
    `refit`, the best coefficients of the folds are averaged.
    """

    alphas: Any = 10
    Cs: Any = None
    l1_ratios: Any = (0.0,)
    refit: bool = True
    use_legacy_attributes: bool | str = False

    _keeps_every_path: ClassVar[bool] = True

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy, or the score that `scoring` names."""
        if self.scoring is None:
            return super().score(X, y, sample_weight, offset=offset)
        scores, estimator = self._scores(X, offset), copy.copy(self)
        estimator.__dict__["_scores"] = lambda X, offset: scores
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return get_scorer(self.scoring)(estimator, X, y, **weights)

    def _ratios(self) -> Array:
        shares = l1_share(self.penalty, self.l1_ratios)
        if shares is None:
            raise ValueError("LogisticRegressionCV chooses a penalty, so penalty must not be None")
        return np.ravel(numeric_array("l1_ratios", shares)).astype(np.float64)

    @property
    def _has_Cs(self) -> bool:
        return is_given("Cs", self.Cs, isinstance(self.alphas, Integral) and self.alphas == 10)

    def _grids(self, whole: LinearModel) -> Array:
        name, grid, first = ("Cs", self.Cs, -4) if self._has_Cs else ("alphas", self.alphas, 4)
        if isinstance(grid, Integral):
            grid = np.logspace(first, -first, integer(name, grid))
        grid = numeric_array(name, grid).astype(np.float64)
        if grid.ndim != 1 or not grid.size:
            raise ValueError(f"{name} must be a count or a list of numbers, not of shape {grid.shape}")
        return np.tile(grid, (len(self._ratios()), 1))

    def _strength(self, value: float, total_weight: float) -> float:
        return strength_of(value, total_weight) if self._has_Cs else number("alphas", value) / total_weight

    def _scorer(
        self, X: Any, data: Data, params: dict[str, Any], narrowing: Narrowing
    ) -> Callable[[Fold], Any]:
        general = super()._scorer(X, data, params, narrowing)
        if is_dask(X) or self.scoring not in (None, "accuracy", "neg_log_loss", "roc_auc"):
            return general

        def on_fold(fold: Fold) -> Callable[[Array], float]:
            test, objective, weights = fold.test, fold.test._objective(), row_weights(fold.test)
            if self.scoring == "neg_log_loss":
                return lambda x: -objective.value(x)
            if self.scoring == "roc_auc":
                if test.n_outputs > 1 or np.ptp(test._y) == 0:
                    return general(fold)  # It says why there is no such score.
                return lambda x: _area_under_roc(objective.predictions(x), test._y > 0, weights)

            def accuracy(x: Array) -> float:
                classes = core.best_classes(objective.predictions(x).reshape(-1, test.n_outputs))
                return np.average(classes == test._y, weights=weights)

            return accuracy

        return on_fold

    def _conclude(self, data: Data, grids: Array, search: Search) -> None:
        grid, ratios, x = grids[0], self._ratios(), search.narrowing.widen(np.array(search.paths))
        # Ties go to the earliest in the grid.
        k, r = _best(search.scores.sum(axis=0).T)
        self._refit(data, grid[k], ratios[r], x[:, r, k].mean(axis=0))
        best, ratio = self._chosen
        if not self.refit:
            ks, rs = np.transpose([_best(scores.T) for scores in search.scores])
            self._set_parameters(data, [x[np.arange(len(ks)), rs, ks].mean(axis=0)])
            best, ratio = float(grid[ks].mean()), float(ratios[rs].mean())

        outputs = len(self.coef_)
        paths = x.reshape(*search.scores.shape, -1, outputs).swapaxes(-1, -2)
        if outputs > 1 and self.fit_intercept:
            paths[..., -1] -= paths[..., -1].mean(axis=-1, keepdims=True)
        found: dict[str, Any] = {"l1_ratio_": ratio, "coefs_paths_": paths, "scores_": search.scores}
        found["n_iter_"] = search.n_iter
        if self.use_legacy_attributes not in (False, "deprecated"):
            found = _by_class(found, self.classes_[-outputs:])
        bests = np.full_like(found["l1_ratio_"], best)[()]
        self.__dict__.update(found, l1_ratios_=ratios, **_strengths(bests, grid, self._has_Cs))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "C_" in state and "alpha_" not in state:  # Stored by 0.1.0.
            state = state | _strengths(state["C_"], state["Cs_"], are_Cs=True)
        super().__setstate__(state)


def _strengths(best: Any, grid: Array, are_Cs: bool) -> dict[str, Any]:
    """The fitted attributes that give the best strength and the grid, both as alpha and as C."""
    with np.errstate(divide="ignore"):
        given, inverses = (best, grid), (np.divide(1, best), 1 / grid)
    values = (*given, *inverses) if are_Cs else (*inverses, *given)
    return dict(zip(("C_", "Cs_", "alpha_", "alphas_"), values, strict=True))


def _by_class(found: dict[str, Any], classes: Any) -> dict[str, Any]:
    """The layout of `use_legacy_attributes`, in which the grid comes before the l1 ratios."""
    paths, scores, n_iter = (found[name].swapaxes(1, 2) for name in ("coefs_paths_", "scores_", "n_iter_"))
    return {
        "l1_ratio_": np.full(len(classes), found["l1_ratio_"]),
        "coefs_paths_": {label: paths[..., j, :] for j, label in enumerate(classes)},
        "scores_": dict.fromkeys(classes, scores),
        "n_iter_": n_iter[None],
    }


def _best(scores: Array) -> tuple[Any, ...]:
    if np.isnan(scores).all():
        raise ValueError("every score is NaN, so no penalty can be chosen")
    return np.unravel_index(np.nanargmax(scores), scores.shape)


def _area_under_roc(scores: Array, is_positive: Any, weights: Array) -> float:
    """The chance that a positive row outscores a negative one. scikit-learn's takes longer than a fit."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive))
    return (positives * (negatives.cumsum() - negatives / 2)).sum() / (positives.sum() * negatives.sum())
