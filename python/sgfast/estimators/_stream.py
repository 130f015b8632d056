"""What SGD carries from one chunk of rows to the next."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._native import core
from .._validation import Array
from .._variant import variant
from ..methods import SGD
from ..methods.sgd import Plan, averaging, derived_plan, fitted_share, plan_sgd, usable_curvature
from ..problems import LinearModel
from ..runs import Settings
from ._epochs import Epochs

_FEW_ROWS = 200
_OPTIMUM_EPOCHS = 10  # What a fit by another method counts as.
_STATE = "iterate", "velocity", "weighted_sum", "total_weight", "updates"
_MOMENTS = "mean", "variance", "is_centred"


def objective_with(model: LinearModel, moments: Any) -> Any:
    """The model's compiled objective, which need not measure its columns if their `moments` are given."""
    objective = model._objective()
    if moments is not None:
        objective.set_moments(moments)
    return objective


def _fields(compiled: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(compiled, name) for name in names}


@dataclass
class Stream:
    """The solver's state, and the moments of all the rows so far, from which the step is derived."""

    state: Any  # Compiled, as are the moments.
    moments: Any
    rows: int = 0
    weight: float = 0.0
    curvature: float = 0.0

    @classmethod
    def starting(cls, method: SGD, model: LinearModel, start: Array | None) -> Self:
        return cls._empty(model, model._start(Settings(start), textbook=method.step is not None))

    @classmethod
    def after_optimum(cls, model: LinearModel) -> Self:
        """Knows the rows that another method fitted. It has no iterate, so that all classes can share it."""
        stream = cls._empty(model, np.empty(0), updates=_OPTIMUM_EPOCHS * model.n_samples)
        stream.absorb(model, model._objective())
        return stream

    @classmethod
    def _empty(cls, model: LinearModel, start: Array, updates: int = 0) -> Self:
        zeros = np.zeros(model.n_features)
        moments = core.RunningMoments(zeros, zeros, np.ones(len(zeros), bool))
        return cls(core.StochasticState(start, updates=updates), moments)

    @classmethod
    def from_plain(cls, state: dict[str, Any], **rest: Any) -> Self:
        moments = core.RunningMoments(*np.broadcast_arrays(*map(rest.pop, _MOMENTS)))
        return cls(core.StochasticState(**state), moments, **rest)

    def plain(self) -> dict[str, Any]:
        """As numbers and arrays, for a pickle."""
        totals = {"rows": self.rows, "weight": self.weight, "curvature": self.curvature}
        return copy.deepcopy(
            totals | _fields(self.moments, _MOMENTS) | {"state": _fields(self.state, _STATE)}
        )

    @property
    def has_iterate(self) -> bool:
        return len(self.state.iterate) > 0

    def copy(self) -> Self:
        return self._with_state(core.StochasticState(**_fields(self.state, _STATE)))

    def moved_to(self, start: Array) -> Self:
        """It keeps the step, and begins a new average."""
        return self._with_state(core.StochasticState(start, updates=self.state.updates))

    def settled_at(self, start: Array, average_power: float | None) -> Self:
        """As if every iterate so far had been there."""
        if average_power is None:
            return self.moved_to(start)
        updates = self.state.updates
        total = updates ** (average_power + 1) / (average_power + 1)
        state = core.StochasticState(start, weighted_sum=total * start, total_weight=total, updates=updates)
        return self._with_state(state)

    def _with_state(self, state: Any) -> Self:
        return replace(self, state=state, moments=core.RunningMoments(**_fields(self.moments, _MOMENTS)))

    def table(self, outputs: int, rows: Any) -> Array:
        """Some rows of the parameters, with a column for each output."""
        total = self.state.total_weight
        sums = self.state.weighted_sum if total else self.state.iterate
        return sums.reshape(-1, outputs)[rows] / (total or 1.0)

    def next_run(self, method: SGD, model: LinearModel, moments: Any, seed: int) -> Epochs:
        """Absorbs a chunk, and returns a run over it."""
        objective = objective_with(model, moments)
        self.absorb(model, objective, is_derived=method.step is None)
        # Weights count against the mean of all so far, and not of this chunk.
        if (boost := model._total_weight / model.n_samples * self.rows / self.weight) != 1:
            weights = (
                np.full(model.n_samples, 1 / model.n_samples) if model._weights is None else model._weights
            )
            model = variant(model, _weights=boost * weights)
            objective = model._objective()
        if method.step is None:
            plan = self._plan(method, model, objective)
        else:
            plan = plan_sgd(method, model, objective, self.state.x)
        return Epochs(model, plan.method, plan.feed(model, seed + self.rows, objective, self.state))

    def absorb(self, model: LinearModel, objective: Any, is_derived: bool = True) -> None:
        is_early = is_derived and 0 < self.rows < _FEW_ROWS
        before = (self.moments.mean.copy(), self.moments.variance.copy()) if is_early else None
        self.rows += model.n_samples
        self.weight += model._total_weight
        share = model._total_weight / self.weight
        self.moments.absorb(objective, share)
        curvature = usable_curvature(objective.curvature_at_constant(model._first_intercepts()))
        self.curvature += share * (curvature - self.curvature)
        if before is not None:
            self._rein_in(model.n_outputs, *before)

    def _rein_in(self, outputs: int, old_mean: Array, old_variance: Array) -> None:
        """A feature that has hardly varied can have a wild weight. Keep its size in standard deviations."""
        before = core.RunningMoments(old_mean, old_variance, self.moments.is_centred).squares()
        now = self.moments.squares()
        if not (has_grown := now > 4 * before).any():
            return
        factors = np.sqrt(np.divide(4 * before, now, out=np.ones(len(now)), where=has_grown))
        state = copy.deepcopy(_fields(self.state, _STATE))
        for x in filter(len, (state["iterate"], state["weighted_sum"])):
            table = x.reshape(-1, outputs)
            removed = (1 - factors[:, None]) * table[: len(factors)]
            table[: len(factors)] -= removed
            table[len(factors) :] += (removed * old_mean[:, None]).sum(axis=0)
        self.state = core.StochasticState(**state)

    def _plan(self, method: SGD, model: LinearModel, objective: Any) -> Plan:
        """The plan that `SGD()` would derive from all the rows so far."""
        power = averaging(method, model)
        curvature = fitted_share(model.loss, power) * self.curvature
        metric, row_smoothness = self.moments.metric(objective, curvature)
        smoothness = row_smoothness or 1.0, metric.largest_decay(objective)
        return derived_plan(method, "diagonal", metric, power, *smoothness, batch=1)
