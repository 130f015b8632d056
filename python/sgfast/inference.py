"""Standard errors and intervals for the coefficients of a linear model."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special
lazy from scipy.linalg import lapack

from ._native import core
from ._scatter import RESOLUTION, centring_shift, row_weights
from ._threads import using_threads
from ._validation import Array, choice, number
from .losses import Huber, Tweedie, squared, squared_hinge
from .problems import LinearModel
from .problems.base import Trait


def covariance(model: LinearModel, x: Any, robust: bool = False, weights: str = "frequency") -> Array:
    """The covariance of the estimate `x`, in the order of its entries.

    The classical one is the inverse of the expected information, times Pearson's estimate of the dispersion
    for the squared, gamma and Tweedie losses. The `robust` one is the HC0 sandwich.

    Args:
        weights: "frequency" if a sample weight counts repeats of its row, or "precision" if each row is one
            observation whose variance is inversely proportional to its weight.
    """
    return _Information(model, x, robust, weights).covariance


def coef_table(
    model: LinearModel,
    x: Any,
    names: Sequence[Any] | None = None,
    *,
    robust: bool = False,
    level: float = 0.95,
    weights: str = "frequency",
) -> Any:
    """A pandas frame of each coefficient, its standard error, its test against 0 and its interval.

    Tests and intervals use Student's t for classical least squares, and the normal distribution otherwise.
    """
    import pandas as pd

    tail = (1 - number("level", level, strict=True, below=1)) / 2
    labels = [f"x{j}" for j in range(model.n_features)] if names is None else list(names)
    if len(labels) != model.n_features:
        raise ValueError(
            f"names must have one entry for each of {model.n_features} features, not {len(labels)}"
        )
    labels += ["intercept"] * model.intercept
    information = _Information(model, x, robust, weights)

    coef, error = information.x, np.sqrt(information.covariance.diagonal())
    if model.n_outputs == 1:
        index = pd.Index(labels)
    else:
        index = pd.MultiIndex.from_product([labels, range(model.n_outputs)], names=[None, "class"])
        table = coef.reshape(-1, model.n_outputs)
        coef = (table - table.mean(axis=1, keepdims=True)).ravel()
    freedom = information.residual_freedom if model.loss == squared and not robust else np.inf
    with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has no error.
        statistic = coef / error
    reach = -special.stdtrit(freedom, tail) * error
    columns = {
        "coef": coef,
        "std_err": error,
        "statistic": statistic,
        "p_value": 2 * special.stdtr(freedom, -np.abs(statistic)),
        "lower": coef - reach,
        "upper": coef + reach,
    }
    return pd.DataFrame(columns, index=index)


class _Information:
    """Works on centred columns, so that a large mean costs no digits, and converts back at the end."""

    def __init__(self, model: LinearModel, x: Any, robust: bool, weights: str) -> None:
        choice("robust", robust, (True, False))
        choice("weights", weights, ("frequency", "precision"))
        _check_model(model, robust)
        self._model = model
        self.x = model._checked_point("x", x)
        self._weights = row_weights(model)
        self._penalty = np.repeat(model._l2, model.n_outputs) * model._total_weight
        self._observations = model._total_weight if weights == "frequency" else model.n_samples

        with using_threads():
            self._design, self._shift = model._design(), centring_shift(model)
            self._point = model._objective().evaluate(self.x)
            loss = model.loss._compiled(model.n_outputs)
            _, self._slopes, self._curvatures = loss.evaluate(model._y, self._point.predictions)
            if isinstance(model.loss, Tweedie) and not robust:
                self._curvatures = np.exp((2 - model.loss.power) * self._point.predictions)
            inverse = self._inverse(self._hessian())
            self._check_optimum(inverse)
            if robust:
                slopes = self._slopes.reshape(model.n_samples, -1).T
                counts = self._weights if weights == "frequency" else self._weights**2
                inner = inverse @ self._gram(lambda k, m: counts * slopes[k] * slopes[m]) @ inverse
            else:
                inner = inverse * self._dispersion(inverse)
        full = self._uncentred(self._uncentred(inner).T)
        self.covariance: Array = (full + full.T) / 2

    def _gram(self, weights_of: Callable[[int, int], Array]) -> Array:
        """Sums each row's outer product, weighted for each pair of outputs."""
        outputs = self._model.n_outputs
        sums = np.empty((len(self.x),) * 2)
        for k, m in combinations_with_replacement(range(outputs), 2):
            weights = weights_of(k, m)
            sums[k::outputs, m::outputs] = sums[m::outputs, k::outputs] = sum(
                sign * core.scatter(self._design, part, self._shift, np.empty((0, 0)))
                for sign in (1, -1)
                if (part := np.maximum(sign * weights, 0)).any()
            )
        return sums

    def _hessian(self) -> Array:
        if self._model.n_outputs == 1:
            loss = self._gram(lambda k, m: self._weights * self._curvatures)
        else:
            p = self._curvatures.reshape(self._model.n_samples, -1).T
            loss = self._gram(lambda k, m: self._weights * p[k] * ((k == m) - p[m]))
        return loss + np.diag(self._penalty)

    def _inverse(self, hessian: Array) -> Array:
        """Softmax ignores what all classes share, so its inverse is among coefficients that sum to 0."""
        outputs = self._model.n_outputs
        sizes = hessian.diagonal().reshape(-1, outputs).mean(axis=1)
        roots = np.repeat(np.sqrt(np.where(sizes > 0, sizes, 1.0)), outputs)
        shared = np.kron(np.eye(len(sizes)), np.full((outputs, outputs), (outputs > 1) / outputs))
        scaled = hessian / np.outer(roots, roots) + shared
        factor, has_failed = lapack.dpotrf(scaled)
        upper = lapack.dpotri(factor)[0]
        # This product bounds the condition number, which takes ten times as long to compute.
        if has_failed or not upper.trace() * np.linalg.norm(scaled, 1) < 1 / RESOLUTION:
            self._check_rank(scaled, has_failed)
        blocks = (upper + np.triu(upper, 1).T).reshape(len(sizes), outputs, len(sizes), outputs)
        for axis in (1, 3) if outputs > 1 else ():
            blocks -= blocks.mean(axis, keepdims=True)
        return blocks.reshape(scaled.shape) / np.outer(roots, roots)

    def _check_rank(self, scaled: Array, is_singular: bool) -> None:
        values, vectors = np.linalg.eigh(scaled)
        if not is_singular and values[0] > RESOLUTION * values[-1]:
            return
        columns = np.unique(np.flatnonzero(np.abs(vectors[:, 0]) > 1e-4) // self._model.n_outputs)
        shown = ", ".join("the intercept" if j == self._model.n_features else str(j) for j in columns[:12])
        raise ValueError(
            f"the data does not determine the coefficients of columns {shown}"
            f"{', ...' if len(columns) > 12 else ''}: they are collinear or empty, or their rows are "
            "separable. Drop a column, or add an l2 penalty."
        )

    def _uncentred(self, rows: Array) -> Array:
        """From the parameters of the centred columns to the user's, along the first axis."""
        table = rows.reshape(-1, rows.size // (len(self._shift) + self._model.intercept)).copy()
        if self._model.intercept:
            table[-1] -= self._shift @ table[:-1]
        return table.reshape(rows.shape)

    def _check_optimum(self, inverse: Array) -> None:
        """However small the gradient, a Newton step moves a separable row's prediction by about 1."""
        model = self._model
        if not model.loss._can_separate:
            return
        gradient = self._point.gradient.reshape(-1, model.n_outputs) * model._total_weight
        gradient[: model.n_features] -= np.outer(self._shift, gradient[-1])
        step = self._uncentred(inverse @ gradient.ravel())
        if not np.abs(self._design.multiply(step, model.n_outputs)).max() < 0.45:
            raise ValueError(
                "standard errors need a finite optimum, and this is not one: either the fit was cut short, "
                "or some rows are separable from the rest, which an l2 penalty cures"
            )

    def _dispersion(self, inverse: Array) -> float:
        loss = self._model.loss
        self.residual_freedom = self._observations - len(self.x) + (inverse.diagonal() * self._penalty).sum()
        if not (loss == squared or (isinstance(loss, Tweedie) and loss.power != 1)):
            return 1.0
        if not self.residual_freedom > 0:
            raise ValueError(
                f"{self._observations:g} observations are too few to estimate the dispersion beside "
                f"{len(self.x)} coefficients. If the sample weights are not counts, pass weights='precision'."
            )
        return float((self._weights * self._slopes**2 / self._curvatures).sum() / self.residual_freedom)


def _check_model(model: LinearModel, robust: bool) -> None:
    if model._has_l1:
        raise ValueError(
            "standard errors would mislead after an l1 fit, which has chosen its features by looking at y"
        )
    if not model.loss.is_smooth:
        raise ValueError("standard errors need a loss with curvature, which this one lacks")
    if not robust and (isinstance(model.loss, Huber) or model.loss == squared_hinge):
        raise ValueError("this loss is not a likelihood, so only robust=True gives valid standard errors")
    if not model._has(Trait.LINEAR):
        raise ValueError("standard errors need a LinearModel held in memory")
    if not model._has(Trait.SMALL):
        raise ValueError(f"the covariance of {model.size} parameters does not fit in memory")
