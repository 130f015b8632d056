"""Regressors and classifiers: their targets, predictions and scores."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._native import core
from .._threads import using_threads
from .._validation import Array, finite_array
from ..losses import softmax
from ..pieces.dask_input import as_blocks, distinct, is_dask, map_rows
from ..problems import LinearModel
from . import _lazy
from ._base import LinearEstimator, parameters
from ._labels import class_numbers, class_weights, distinct_labels, factorized
from ._reading import Data


def _one_column(y: Any) -> Any:
    return y if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)


class Regressor(RegressorMixin, LinearEstimator):
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The expected value of each row's target."""
        scores = self._scores(X, offset)
        return scores if len(self._coef_shape) == 2 else scores[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The coefficient of determination, R^2."""
        return self._measure(r2_score, X, y, sample_weight, offset)

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        return finite_array("y", y if np.ma.isMaskedArray(y) else _one_column(y), (rows,))

    def _lazy_targets(self, y: Any, reset: bool) -> Any:
        return _lazy.rows_of("y", y)

    def _models(self, data: Data) -> list[LinearModel]:
        return [self._model(data, data.y, data.weights)]

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_, self.intercept_ = coef[0], intercept[0]


@parameters
class Classifier(ClassifierMixin, LinearEstimator):
    class_weight: Any = None

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Each row's score for each class, or for `classes_[1]` alone if there are two."""
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The label of each row's best class."""
        scores = self._scores(X, offset)
        return _lazy.by_rows(partial(_best_labels, self.classes_), scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy."""
        return self._measure(accuracy_score, X, y, sample_weight, offset)

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_: Any = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self._table(intercept=False).T.copy()
        return self

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        codes, y = factorized(y)
        y = _one_column(y)
        if (count := len(y if codes is None else codes)) != rows:
            raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {count}")
        labels = distinct_labels(y)
        if reset:
            self._set_classes(labels)
        elif unknown := set(labels.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y has labels that are not among the classes: {sorted(unknown)[:5]}")
        numbers = class_numbers(y, self.classes_)
        return numbers if codes is None else numbers.take(codes)

    def _lazy_targets(self, y: Any, reset: bool) -> Any:
        if not is_dask(y):
            return self._targets(y, len(y), reset)
        if reset:
            self._set_classes(distinct_labels(distinct(y)))
        return map_rows(partial(class_numbers, classes=self.classes_), as_blocks(y), np.float64)

    def _set_classes(self, labels: Any) -> None:
        if len(labels) < 2:
            raise ValueError(f"a classifier needs at least 2 classes, but y has only one class: {labels[0]}")
        self.classes_ = labels

    def _models(self, data: Data) -> list[LinearModel]:
        count = len(self.classes_)
        if count == 2 or self._loss() == softmax:
            return [self._model(data, data.y, self._fitting_weights(data))]
        weights: Any = [data.weights] * count
        if self.class_weight is not None:  # As in scikit-learn, the rest count alike against one class.
            y, given, factors = self._class_factors(data)
            weights = (given * np.where(y == k, factor, 1.0) for k, factor in enumerate(factors))
        return [self._model(data, data.y == k, each, k) for k, each in enumerate(weights)]

    def _fitting_weights(self, data: Data) -> Any:
        if self.class_weight is None:
            return data.weights
        y, weights, factors = self._class_factors(data)
        return weights * _lazy.by_rows(factors.take, y.astype(np.intp))

    def _class_factors(self, data: Data) -> tuple[Any, Any, Array]:
        """The class numbers and sample weights, ready for arithmetic, and a weight for each class."""
        y, weights = _lazy.matched(data.y, np.ones_like(data.y) if data.weights is None else data.weights)
        factors = class_weights(self.class_weight, self.classes_, lambda k: float((weights * (y == k)).sum()))
        return y, weights, factors

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_ = coef
        self.intercept_: Any = intercept


def _best_labels(classes: Any, scores: Array) -> Any:
    with using_threads():
        return classes.take(core.best_classes(scores))
