"""Stochastic gradient whose step in each coordinate follows the size of that coordinate's gradients."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._native import core
from .._validation import Array, number
from ..problems import LinearModel
from ..problems.base import Problem, Trait
from ..runs.feed import Feed
from ..schedules import Polynomial, Schedule
from .sgd import mean_curvature
from .stochastic import StochasticMethod, call_work, first_value, row_work


@dataclass(frozen=True)
class _Adaptive(StochasticMethod):
    step: float | Schedule | None = None
    batch_size: int | Schedule = 32
    sampling: str = "shuffle"
    epsilon: float = 1e-8

    needs = (Trait.SAMPLES, Trait.NO_L1)
    _customary_step: ClassVar[float] = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        number("epsilon", self.epsilon)

    @abstractmethod
    def _rule(self) -> tuple[float, float, bool]:
        """The decay of the mean, that of the squares, and whether to correct their bias."""

    def _derived_step(self, row_length: float, batch: float) -> float | Schedule:
        """In units where a move of 1 in one coordinate changes a prediction by about its error."""
        initial = 0.01 * math.sqrt(min(batch, 1000) / row_length)
        return Polynomial(initial, 1.0, 10_000 / batch + 100)

    def _plan(self, problem: Problem, objective: Any, start: Array) -> AdaptivePlan:
        if self.step is None and isinstance(problem, LinearModel):
            plan = self._standardised_plan(problem, objective, start)
        else:
            method = replace(self, step=self._customary_step) if self.step is None else self
            columns = len(start) // getattr(problem, "n_outputs", 1)
            plan = AdaptivePlan(method, np.ones(columns), np.zeros(0), self.epsilon)
        return replace(plan, may_share_l2=problem._has(Trait.LINEAR) or not np.any(getattr(problem, "l2", 0)))

    def _standardised_plan(self, problem: LinearModel, objective: Any, start: Array) -> AdaptivePlan:
        curvature = mean_curvature(objective, start)
        metric = core.RowMetric.standardising(objective, curvature)
        entries = np.append(problem._typical_entries(metric.shift), [1.0] * problem.intercept)
        stiffness = curvature * entries**2 + problem._l2
        is_live = (stiffness > 0) & (metric.scale > 0)
        fall = problem._mean_squared_slope(start) / curvature or 1.0
        unit = np.sqrt(np.divide(fall, stiffness, out=np.zeros_like(stiffness), where=is_live))
        batch = min(first_value(self.batch_size), problem.n_samples)
        method = replace(self, step=self._derived_step(problem._row_length + 1, batch))
        return AdaptivePlan(
            method, unit, metric.shift if problem.intercept else np.zeros(0), self.epsilon * fall
        )


@dataclass(frozen=True)
class AdaGrad(_Adaptive):
    """s <- s + g^2, and x <- x - a g / (sqrt(s) + epsilon), where g is the mean gradient of a batch.

    On sparse data an update costs the batch's nonzeros: a feature's l2 penalty is then shared among the rows
    that store it.

    Args:
        step: A number or a schedule, for exactly the textbook update. Without one, a linear model is
            standardised and a step derived, and the user's own function gets the customary step.
        batch_size, sampling: As for `SGD`.
    """

    _customary_step = 0.1

    def _rule(self) -> tuple[float, float, bool]:
        return 0.0, 1.0, False

    def _derived_step(self, row_length: float, batch: float) -> float:
        return 1 / math.sqrt(row_length)


@dataclass(frozen=True)
class RMSProp(_Adaptive):
    """s <- decay s + (1 - decay) g^2, and x <- x - a g / (sqrt(s) + epsilon). See `AdaGrad`."""

    decay: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        number("decay", self.decay, below=1)

    def _rule(self) -> tuple[float, float, bool]:
        return 0.0, self.decay, False


@dataclass(frozen=True)
class Adam(_Adaptive):
    """x <- x - a m / (sqrt(s) + epsilon), for running means m of g and s of g^2. See `AdaGrad`.

    They decay by `beta1` and `beta2` at each update, and are corrected for having started at 0.
    """

    beta1: float = 0.9
    beta2: float = 0.999

    def __post_init__(self) -> None:
        super().__post_init__()
        number("beta1", self.beta1, below=1)
        number("beta2", self.beta2, below=1)

    def _rule(self) -> tuple[float, float, bool]:
        return self.beta1, self.beta2, True


@dataclass(frozen=True)
class AdaptivePlan:
    """The method with its step, and the coordinates in which it works."""

    method: _Adaptive
    unit: Array
    shift: Array
    epsilon: float
    may_share_l2: bool = True  # Among the rows that store a feature, which takes having them all.

    def feed(self, problem: Problem, seed: int, objective: Any, state: Any) -> Feed:
        method = self.method
        assert method.step is not None
        scaling = core.DiagonalScaling(*method._rule(), self.epsilon, self.unit, self.shift)
        is_sparse = (
            isinstance(method, AdaGrad)
            and self.may_share_l2
            and isinstance(problem, LinearModel)
            and problem._matrix.is_sparse
        )
        sampler = method._sampler(problem, objective, seed)
        solver = core.scaled_gradient(objective, state, sampler, scaling, is_sparse)
        update_work = call_work(problem) + (0 if is_sparse else 4 * objective.size)
        return Feed(problem, solver, method.step, method._batches(problem), update_work, row_work(problem))
