"""Stochastic gradient descent, and how it derives what the user leaves out."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native import core
from .._validation import Array, choice, number
from ..losses import Loss, hinge
from ..problems import LinearModel
from ..problems.base import Problem, Trait
from ..runs.feed import Feed
from ..schedules import Polynomial, Schedule
from .preconditioners import check_preconditioner, fixed_preconditioner, is_named, preconditioner_needs
from .probing import probed_step
from .stochastic import StochasticMethod, call_work, first_value, row_work

_DECAY = 0.75  # A derived step falls as this power of the update count.
_AVERAGE_POWER = 4.0  # And its average weights the k-th iterate by k to this power.
_HOLD = 16  # Single rows that share a derived step, whose power would cost a tenth of each update.


@dataclass(frozen=True)
class SGD(StochasticMethod):
    """x <- x - a P g + momentum (x - previous x), where g is the mean gradient of a batch of samples.

    Given a `step`, this is exactly the textbook update. Given none, it derives a decaying step, a diagonal
    preconditioner and an average that favours late iterates, and shortens any step that would overshoot
    its own batch, so that raw, unscaled data is safe. For the user's own function the step comes from trials
    on a few batches, there is no preconditioner, and each update calls the function a second time.

    Args:
        step: A number or a schedule.
        batch_size: A number or a schedule, whose values are rounded up and capped at the number of rows.
        sampling: "shuffle" for one permutation after another, or "replacement" for independent draws.
        nesterov: Whether to take the gradient after the momentum's move.
        average: Whether to return the mean of the iterates, or without a `step`, of every few of them.
        preconditioner: P: None, "diagonal", "cholesky", or a positive definite matrix that approximates
            the inverse Hessian.
    """

    step: float | Schedule | None = None
    batch_size: int | Schedule = 1
    sampling: str = "shuffle"
    momentum: float = 0.0
    nesterov: bool = False
    average: bool | str = "auto"
    preconditioner: Any = "auto"

    needs = (Trait.SAMPLES,)

    def __post_init__(self) -> None:
        super().__post_init__()
        number("momentum", self.momentum, below=1)
        choice("nesterov", self.nesterov, (True, False))
        choice("average", self.average, ("auto", True, False))
        check_preconditioner(self.preconditioner)

    def _needs(self) -> tuple[Trait, ...]:
        return (
            self.needs + preconditioner_needs(self.preconditioner) + ((Trait.NO_L1,) if self.momentum else ())
        )

    def _plan(self, problem: Problem, objective: Any, start: Array) -> Plan:
        return plan_sgd(self, problem, objective, start)


@dataclass(frozen=True)
class Plan:
    """An SGD with nothing left to derive. It can be carried from one piece of a data set to the next."""

    method: SGD
    preconditioner: Any  # Compiled.
    is_derived: bool = False
    average_power: float | None = None
    coherence: float = 0.0  # The share of a row's smoothness that batching does not average away.

    def feed(self, problem: Problem, seed: int, objective: Any, state: Any) -> Feed:
        method = self.method
        assert method.step is not None
        sampler = method._sampler(problem, objective, seed)
        options = core.StochasticOptions(self.average_power, self.is_derived)
        size = objective.size

        solver: core.StochasticSolver
        goes_by_rows = isinstance(problem, LinearModel) and self._goes_by_rows(problem)
        if isinstance(problem, LinearModel) and goes_by_rows and self._decays_unevenly(problem):
            solver = core.UnevenDecay(objective, state, sampler, options, self.preconditioner)
            # It folds its decay into every feature each time that has taken 40% of a weight.
            update_work = 10 * row_work(problem) + 20 * size * min(self._first_decay(objective), 1)
        elif isinstance(problem, LinearModel) and goes_by_rows:
            period = self._penalty_period(problem, objective)
            solver = core.RowGradient(
                objective, state, sampler, options, self.preconditioner, period, self.coherence
            )
            update_work = row_work(problem) if solver.is_lazy else size / period
        else:
            solver = core.StochasticGradient(
                objective, state, sampler, options, self.preconditioner, method.momentum, method.nesterov
            )
            update_work = call_work(problem) + (
                size if is_named(method.preconditioner, None, "diagonal") else size**2
            )
        hold = _HOLD if self.is_derived and goes_by_rows and method.batch_size == 1 else 1
        batches = method._batches(problem)
        return Feed(problem, solver, method.step, batches, update_work, row_work(problem), hold)

    def _goes_by_rows(self, problem: LinearModel) -> bool:
        """Whether the per-row loop applies, and beats the threaded one, which costs O(d) an update."""
        if self.method.momentum or not isinstance(self.preconditioner, core.RowMetric):
            return False
        if problem._has_l1:
            return True
        if problem.loss._is_interpreted and self.method.batch_size != 1:
            return False
        if callable(self.method.batch_size):
            return problem._matrix.is_sparse
        batch_work = self.method.batch_size * row_work(problem)
        return (
            batch_work < max(6e4, 4 * problem.size)
            if problem._matrix.is_sparse
            else batch_work < 1e4 or self.method.batch_size < 8
        )

    def _decays_unevenly(self, problem: LinearModel) -> bool:
        """Whether this is the textbook update on sparse rows, with an l2 that one scale cannot cover."""
        is_uneven = np.ndim(problem.l2) > 0 or (self.method.preconditioner is not None and problem.l2 > 0)
        return bool(is_uneven) and problem._matrix.is_sparse and not (self.is_derived or problem._has_l1)

    def _first_decay(self, objective: Any) -> float:
        """The largest share of a weight that the first update's l2 takes away."""
        assert self.method.step is not None
        return first_value(self.method.step) * self.preconditioner.largest_decay(objective)

    def _penalty_period(self, problem: LinearModel, objective: Any) -> int:
        """Updates between O(d) settlements of the penalty: many enough to be cheap, yet accurate."""
        if not self.is_derived:
            return 1
        one_sweep = problem.size / (row_work(problem) * first_value(self.method.batch_size))
        cheap = max(16 * one_sweep, 256 / first_value(self.method.batch_size))
        accurate = min(1 / max(self._first_decay(objective), 1e-9), problem.n_samples / 4)
        return max(1, round(max(one_sweep, min(cheap, accurate))))


def averaging(method: SGD, problem: Problem) -> float | None:
    """The power of k by which the k-th iterate counts in the average, if there is one."""
    if method.average != "auto":
        return 0.0 if method.average else None
    # An average would blur the zeros of l1.
    return _AVERAGE_POWER if method.step is None and problem._has(Trait.NO_L1) else None


def plan_sgd(method: SGD, problem: Problem, objective: Any, start: Array) -> Plan:
    is_derived = method.step is None
    is_linear = isinstance(problem, LinearModel)
    kind, average_power = method.preconditioner, averaging(method, problem)
    if is_named(kind, "auto"):
        kind = "diagonal" if is_derived and is_linear else None
    method = replace(method, preconditioner=kind, average=average_power is not None)
    if not isinstance(problem, LinearModel):
        preconditioner = fixed_preconditioner(method.preconditioner, objective, start)
        if is_derived:
            rows = math.ceil(min(first_value(method.batch_size), problem.n_samples or math.inf))
            initial = (1 - method.momentum) * probed_step(objective, start, preconditioner, rows) / 2
            method = replace(method, step=Polynomial(initial, 0.5 if method.average else _DECAY, 100.0))
        return Plan(method, preconditioner, is_derived, average_power)

    needs_curvature = is_derived or method.preconditioner is not None
    curvature = mean_curvature(objective, start) if needs_curvature else 1.0
    if is_derived:
        curvature *= fitted_share(problem.loss, average_power)
    if is_named(method.preconditioner, None, "diagonal"):
        preconditioner = row_metric(problem, objective, method.preconditioner, curvature)
    else:
        preconditioner = fixed_preconditioner(method.preconditioner, objective, start)
    if not is_derived:
        return Plan(method, preconditioner, False, average_power)

    batch = min(first_value(method.batch_size), problem.n_samples)
    row_smoothness, smoothness = _smoothness(problem, objective, start, method, preconditioner, curvature)
    return derived_plan(method, kind, preconditioner, average_power, row_smoothness, smoothness, batch)


def derived_plan(
    method: SGD,
    kind: Any,
    preconditioner: Any,
    average_power: float | None,
    row_smoothness: float,
    smoothness: float,
    batch: float,
) -> Plan:
    """From the smoothness of a row's loss and of the objective, in the units of a compiled preconditioner."""
    initial = 1 / (smoothness + row_smoothness / batch)
    # Once noise is all that is left, a batch's step is that of its rows taken one by one.
    scale = ((batch / max(row_smoothness, 30.0)) ** (1 - _DECAY) / initial) ** (1 / _DECAY)
    step = Polynomial((1 - method.momentum) * initial, _DECAY, max(scale, 10.0))
    method = replace(method, step=step, average=average_power is not None, preconditioner=kind)
    return Plan(method, preconditioner, True, average_power, min(1.0, smoothness / row_smoothness))


def fitted_share(loss: Loss, average_power: float | None) -> float:
    """How much of the safe curvature at the start is taken to remain near the optimum."""
    # Most rows end beyond a hinge, but only an average can absorb the noise of a longer step.
    return 0.125 if loss._per_output == hinge and average_power is not None else 0.25


def mean_curvature(objective: Any, x: Array) -> float:
    return usable_curvature(objective.mean_curvature(x))


def usable_curvature(curvature: float) -> float:
    return curvature if 0 < curvature < math.inf else 1.0


def row_metric(problem: LinearModel, objective: Any, preconditioner: str | None, curvature: float) -> Any:
    if preconditioner is None:
        return core.RowMetric(np.ones(problem.n_features + problem.intercept), np.zeros(problem.n_features))
    return core.RowMetric.standardising(objective, curvature)


def _smoothness(
    problem: LinearModel, objective: Any, start: Array, method: SGD, preconditioner: Any, curvature: float
) -> tuple[float, float]:
    """In the preconditioner's units: the mean smoothness of a row's loss, and the objective's."""
    moments = objective.moments()
    if isinstance(preconditioner, core.RowMetric):
        squares = np.append(
            moments.spread + (moments.mean - preconditioner.shift) ** 2, [1.0] * problem.intercept
        )
        rows = curvature * float((preconditioner.scale * squares).sum())
        penalty = preconditioner.largest_decay(objective)
    elif isinstance(method.preconditioner, str):
        rows, penalty = float(problem.n_features + problem.intercept), 1.0
    else:
        rows, penalty = (
            float(np.einsum("ij,ji", np.asarray(method.preconditioner), problem.hessian(start))),
            0.0,
        )
    rows = rows or 1.0
    if method.batch_size == 1 and (penalty > 0 or not problem.loss.is_smooth):
        return rows, penalty

    hessian = objective.curvature(objective.evaluate(start), min(1.0, 4096 / problem.n_samples))
    probe = np.cos(np.arange(len(start)))
    largest = penalty
    for _ in range(8):
        direction = preconditioner.apply(probe)
        image = hessian.multiply(direction)
        energy = float((probe * direction).sum())
        if not energy > 0:
            break
        largest = max(largest, float((image * direction).sum()) / energy)
        probe = image / math.sqrt(energy)
    return rows, largest
