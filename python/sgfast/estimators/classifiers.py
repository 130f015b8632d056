"""Logistic regression and the linear support vector machine."""

import math
from dataclasses import field
from typing import Any

import numpy as np
from scipy import special

from .. import losses
from .._native import core
from .._threads import using_threads
from .._validation import Array, choice, number
from ._base import mixed_penalty, parameters
from ._kinds import Classifier
from ._lazy import by_rows
from ._reading import Data


def l1_share(penalty: Any, l1_ratio: Any) -> Any:
    """The `l1_ratio` in force, given that naming a `penalty` overrules it. None means no penalty."""
    choice("penalty", penalty, ("auto", "l2", "l1", "elasticnet", None, "none", "deprecated"))
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("penalty='elasticnet' needs an l1_ratio")
    named = {"l2": 0.0, "l1": 1.0, None: None, "none": None}
    return named.get(penalty, 0.0 if l1_ratio is None else l1_ratio)


def is_given(name: str, inverse: Any, is_rival_at_default: bool) -> bool:
    """Whether `C` or `Cs` is set, and so stands in for `alpha` or `alphas`."""
    if inverse is None or (isinstance(inverse, str) and inverse == "deprecated"):
        return False
    if not is_rival_at_default:
        raise ValueError(f"pass {name} or {name.replace('C', 'alpha')}, not both")
    return True


def strength_of(C: Any, total_weight: float) -> float:
    """scikit-learn multiplies the sum of the losses by C, where `LinearModel` takes their mean."""
    return (
        0.0
        if isinstance(C, float) and math.isinf(C) and C > 0
        else 1 / (number("C", C, strict=True) * total_weight)
    )


def probabilities(scores: Array) -> Array:
    with using_threads():
        return core.class_probabilities(scores)


def _log_probabilities(scores: Array) -> Array:
    return (
        special.log_expit(scores * [-1, 1]) if scores.shape[1] == 1 else special.log_softmax(scores, axis=1)
    )


@parameters
class LogisticClassifier(Classifier):
    penalty: str | None = "auto"
    # Accepted from existing calls, and without effect.
    dual: bool = False
    intercept_scaling: float = 1
    n_jobs: int | None = None

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probability of each of `classes_`."""
        return by_rows(probabilities, self._scores(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return by_rows(_log_probabilities, self._scores(X, offset))

    def _loss(self) -> losses.Loss:
        return losses.logistic if len(self.classes_) == 2 else losses.softmax

    def _reported_iterations(self, counts: list[int]) -> Any:
        return np.array(counts, np.int32)

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        if len(coef) > 1:  # Softmax ignores what all classes share. Without l1, that is best at 0.
            lacks_l1 = self._feature_factors() * self._penalty(1.0)[1] == 0
            intercept = intercept - intercept.mean()
            if np.any(lacks_l1):
                sums = coef.sum(axis=0)
                uneven = np.flatnonzero((sums != 0) & lacks_l1)  # Few, if X is hashed.
                coef[:, uneven] -= sums[uneven] / len(coef)
        super()._set_coefficients(coef, intercept, data)


@parameters
class LogisticRegression(LogisticClassifier):
    """Minimise sum_i s_i logloss_i + alpha ((1 - l1_ratio) |w|^2 / 2 + l1_ratio |w|_1), over all classes.

    `C` may be given in place of `alpha`, as its inverse.
    """

    penalty: str | None = field(default="auto", kw_only=False)
    alpha: float = 1.0
    C: float | None = None
    l1_ratio: float | None = 0.0

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        if (share := l1_share(self.penalty, self.l1_ratio)) is None:
            return 0.0, 0.0
        alpha = number("alpha", self.alpha)
        has_C = is_given("C", self.C, alpha == 1)
        return mixed_penalty(strength_of(self.C, total_weight) if has_C else alpha / total_weight, share)


@parameters
class LinearSVC(Classifier):
    """Minimise C sum_i s_i loss_i + |w|^2 / 2 or |w|_1, for each class against the rest.

    Every `penalty` goes with every `loss`, and the intercept is not penalised.
    """

    penalty: str = field(default="l2", kw_only=False)
    loss: str = field(default="squared_hinge", kw_only=False)
    C: float = 1.0
    multi_class: str = "ovr"
    # Accepted from existing calls, and without effect.
    dual: bool | str = "auto"
    intercept_scaling: float = 1

    def _loss(self) -> losses.Loss:
        choice("loss", self.loss, ("squared_hinge", "hinge"))
        choice("multi_class", self.multi_class, ("ovr",))
        return losses.as_loss(self.loss)

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        choice("penalty", self.penalty, ("l2", "l1"))
        return mixed_penalty(strength_of(self.C, total_weight), float(self.penalty == "l1"))

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_, self.intercept_ = coef, intercept if self.fit_intercept else 0.0
