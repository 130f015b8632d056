"""Estimators fitted by stochastic gradient descent, and their losses."""

from dataclasses import field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from .. import losses
from .._validation import Array, choice
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ._against_rest import AgainstRest, class_groups
from ._base import parameters
from ._chunks import ChunkEstimator
from ._dead_zone import DeadZone
from ._kinds import Classifier, Regressor
from ._lazy import by_rows
from ._reading import Data
from .classifiers import probabilities

_RESIDUAL_LOSSES = "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"
_MARGIN_LOSSES: dict[str, losses.Loss] = {
    "hinge": losses.hinge,
    "log_loss": losses.logistic,
    "squared_hinge": losses.squared_hinge,
    "modified_huber": DeadZone(False, 1.0, knee=2.0),
    "perceptron": DeadZone(False, 0.0, knee=0.0),
}


def _shares(loss: str, scores: Array) -> Array:
    if loss == "log_loss":
        # Several times quicker than `log_expit`, and as good for a logarithm that is then undone.
        logs = scores if scores.shape[1] == 1 else np.minimum(scores, 0) - np.log(1 + np.exp(-np.abs(scores)))
        return probabilities(logs)
    scores = scores * [-1, 1] if scores.shape[1] == 1 else scores
    shares = np.clip(scores, -1, 1) + 1
    shares[~shares.any(axis=1)] = 1
    return shares / shares.sum(axis=1, keepdims=True)


@parameters
class SGDClassifier(ChunkEstimator, Classifier):
    """Minimise the mean loss + alpha times the penalty, for each class against the rest.

    `fit` reaches `tol` by the quickest method unless a parameter asks for epochs. Their step is derived from
    the data, so features need no scaling, unless `learning_rate` is "constant" or "invscaling".
    """

    loss: str = field(default="hinge", kw_only=False)
    power_t: float = 0.5
    n_jobs: int | None = None  # Accepted from existing calls, and without effect.

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Run one epoch over these rows. The first call must list all the `classes`."""
        is_first = not self.__sklearn_is_fitted__()
        if classes is not None:
            classes = np.unique(classes)
            if not is_first and not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes={classes} is not the same as on the first call: {self.classes_}")
            self._set_classes(classes)
        elif is_first:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all of y at once; give partial_fit a dict instead"
            )
        return self._partial_fit(X, y, sample_weight, offset)

    def _has_probabilities(self) -> bool:
        if self.loss not in ("log_loss", "modified_huber"):
            raise AttributeError(f"probability estimates are not available for loss={self.loss!r}")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Each class's probability against the rest, scaled so that they sum to 1."""
        return by_rows(partial(_shares, self.loss), self._scores(X, offset))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset=offset))

    def _loss(self) -> losses.Loss:
        choice("loss", self.loss, (*_MARGIN_LOSSES, *_RESIDUAL_LOSSES))
        return _MARGIN_LOSSES.get(self.loss) or self._residual_loss()

    def _model(
        self, data: Data, y: Array, weights: Any, output: int | None = None, loss: losses.Loss | None = None
    ) -> LinearModel:
        return super()._model(data, y if loss else 2.0 * y - 1, weights, output, loss)

    def _grouped_models(self, data: Data) -> list[LinearModel]:
        count = len(self.classes_)
        is_plain = self.class_weight is None and data.offset is None and self._method is None
        if count == 2 or not is_plain or is_dask(data.X):
            return []
        # A dense row fills the registers with one class, so those are better on a thread each.
        is_under_way = self._streams and self._streams[0].has_iterate
        if not (len(self._streams) < count if is_under_way else data.X.is_sparse):
            return []
        groups = [AgainstRest(self._loss(), classes) for classes in class_groups(count)]
        return [self._model(data, data.y, data.weights, loss=loss) for loss in groups]


@parameters
class SGDRegressor(ChunkEstimator, Regressor):
    """Minimise the mean loss + alpha times the penalty. The "poisson" and "gamma" losses have a log link.

    `fit` reaches `tol` by the quickest method unless a parameter asks for epochs. Their step is derived from
    the data, so features need no scaling, unless `learning_rate` is "constant" or "invscaling".
    """

    loss: str | losses.Loss = field(default="squared_error", kw_only=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Run one epoch over these rows."""
        return self._partial_fit(X, y, sample_weight, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The expected value of each row's target."""
        scores = super().predict(X, offset=offset)
        return np.exp(scores) if isinstance(self._loss(), losses.Tweedie) else scores

    def _loss(self) -> losses.Loss:
        if isinstance(self.loss, losses.Loss):
            return self.loss
        choice("loss", self.loss, (*_RESIDUAL_LOSSES, "poisson", "gamma"))
        return self._residual_loss() if self.loss in _RESIDUAL_LOSSES else losses.as_loss(self.loss)

    def _models(self, data: Data) -> list[LinearModel]:
        (model,) = super()._models(data)
        if isinstance(model.loss, DeadZone) and not is_dask(data.X):
            # The absolute error has no scale of its own, so it borrows that of y.
            reach = float(np.abs(data.y - np.median(data.y)).mean() or abs(data.y[0])) + self.epsilon
            model.loss = replace(model.loss, reach=reach or 1.0)
        return [model]

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_, self.intercept_ = coef[0], intercept
