"""Regression with the Poisson, gamma and Tweedie deviances."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import d2_tweedie_score

from .. import losses
from .._validation import Array, choice, number
from ..problems import LinearModel
from ..result import Result
from ._base import mixed_penalty, parameters
from ._kinds import Regressor
from ._side_by_side import Stop


class DevianceRegressor(Regressor):
    power: Any
    link: Any

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The expected value of each row's target."""
        scores = super().predict(X, offset=offset)
        return scores if self._loss() == losses.squared else np.exp(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D^2, the share of the deviance about the mean of y that the model explains."""
        return self._measure(partial(d2_tweedie_score, power=self.power), X, y, sample_weight, offset)

    def _loss(self) -> losses.Loss:
        choice("link", self.link, ("auto", "identity", "log"))
        loss = losses.Tweedie(self.power)
        if self.link == "log" or (self.link == "auto" and self.power > 0):
            return loss
        if self.power != 0:
            raise ValueError(f"the identity link needs power=0; with power={self.power:g}, pass link='log'")
        return losses.squared

    def _solve(
        self, model: LinearModel, x0: Array | None, seed: int | None = None, stop: Stop | None = None
    ) -> Result:
        """Under the log link, one outlier can make a fit to other rows a far worse start than none."""
        is_sound = (
            x0 is None or model.loss == losses.squared or model.value(x0) <= model.value(model._head_start())
        )
        return super()._solve(model, x0 if is_sound else None, seed, stop)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.power != 0 or self.link == "log"
        return tags


@parameters
class _PenalisedDeviance(DevianceRegressor):
    alpha: float = 1.0
    l1_ratio: float = 0.0

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        return mixed_penalty(number("alpha", self.alpha), self.l1_ratio)


@parameters
class TweedieRegressor(_PenalisedDeviance):
    """Minimise the mean of half the Tweedie deviance + alpha ((1 - l1_ratio) |w|^2 / 2 + l1_ratio |w|_1)."""

    power: float = 0.0
    link: str = "auto"


class PoissonRegressor(_PenalisedDeviance):
    """`TweedieRegressor` with power 1, for counts. Pass the logarithm of an exposure as `offset`."""

    power = 1.0
    link = "log"


class GammaRegressor(_PenalisedDeviance):
    """`TweedieRegressor` with power 2, for positive amounts."""

    power = 2.0
    link = "log"
