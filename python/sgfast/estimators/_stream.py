"""What SGD carries from one chunk of rows to the next."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native import core
from .._validation import Array
from ..methods import SGD
from ..methods.sgd import _AVERAGE_POWER, _FITTED_CURVATURE, Plan, derived_plan, mean_curvature, plan_sgd
from ..problems import LinearModel
from ..runs import Settings
from ..runs.stochastic import StochasticRun

_FEW_ROWS = 200


def objective_with(model: LinearModel, moments: Any) -> Any:
    """The model's compiled objective, which need not measure its columns if their `moments` are given."""
    objective = model._objective()
    if moments is not None:
        objective.set_moments(moments)
    return objective


@dataclass
class Stream:
    """The solver's state, and the moments of all the rows so far, from which the step is derived."""

    state: dict[str, Any]  # The arguments of `core.StochasticState`.
    rows: int = 0
    weight: float = 0.0
    curvature: float = 0.0
    # One entry for each feature.
    mean: Any = 0.0
    variance: Any = 0.0
    is_centred: Any = True  # Only a feature that every row stores can be.

    @property
    def x(self) -> Array:
        total = self.state.get("total_weight")
        return self.state["weighted_sum"] / total if total else self.state["iterate"]

    def keep(self, state: Any) -> None:
        names = "iterate", "velocity", "weighted_sum", "total_weight", "updates"
        self.state = {name: np.array(getattr(state, name))[()] for name in names}

    def make_room(self, is_old: Any) -> None:
        """For features that no row so far has stored, which lie among the old ones."""
        places = np.flatnonzero(is_old)

        def spread(old: Any) -> Any:
            """An intercept stays last."""
            new = np.zeros(len(is_old) + len(old) - len(places), old.dtype)
            new[places], new[len(is_old) :] = old[: len(places)], old[len(places) :]
            return new

        self.mean, self.variance, self.is_centred = map(spread, (self.mean, self.variance, self.is_centred))
        self.state |= {name: spread(x) for name, x in self.state.items() if np.ndim(x) and len(x)}

    def next_run(self, method: SGD, model: LinearModel, moments: Any, seed: int) -> tuple[StochasticRun, Any]:
        """Absorbs a chunk, and returns a run over it and that run's compiled objective."""
        objective = objective_with(model, moments)
        self.absorb(model, objective, is_derived=method.step is None)
        # Weights count against the mean of all so far, and not of this chunk.
        if (boost := model._total_weight / model.n_samples * self.rows / self.weight) != 1:
            weights = (
                np.full(model.n_samples, 1 / model.n_samples) if model._weights is None else model._weights
            )
            model = copy.copy(model)
            model._weights = boost * weights
            objective = model._objective()
        plan = (
            self._plan(method, model) if method.step is None else plan_sgd(method, model, objective, self.x)
        )
        state = core.StochasticState(**self.state)
        return plan.run(model, Settings(seed=seed + self.rows), objective, state), objective

    def absorb(self, model: LinearModel, objective: Any, is_derived: bool = True) -> None:
        moments = objective.moments()
        old_mean, old_variance, old_rows = self.mean, self.variance, self.rows
        self.rows += model.n_samples
        self.weight += model._total_weight
        share = model._total_weight / self.weight
        change = moments.mean - self.mean
        self.mean = self.mean + share * change
        self.variance = (1 - share) * (self.variance + share * change**2) + share * moments.spread
        self.curvature += share * (mean_curvature(objective, model._start(Settings())) - self.curvature)
        is_stored = not model._matrix.is_sparse or core.centring_shift(moments) != 0
        self.is_centred = self.is_centred & is_stored & model.intercept
        if is_derived and 0 < old_rows < _FEW_ROWS:
            self._rein_in(model, old_mean, old_variance)

    def _rein_in(self, model: LinearModel, old_mean: Array, old_variance: Array) -> None:
        """A feature that has hardly varied can have a wild weight. Keep its size in standard deviations."""
        before, now = self._squares(old_mean, old_variance), self._squares(self.mean, self.variance)
        factors = np.sqrt(np.divide(4 * before, now, out=np.ones(len(now)), where=now > 4 * before))
        for name in ("iterate", "weighted_sum"):
            if len(x := self.state.get(name, ())):
                removed = (1 - factors) * x[: len(factors)]
                x[: len(factors)] -= removed
                x[len(factors) :] += (removed * old_mean).sum()

    def _squares(self, mean: Array, variance: Array) -> Array:
        return variance + np.where(self.is_centred, 0.0, mean**2)

    def _plan(self, method: SGD, model: LinearModel) -> Plan:
        """The plan that `SGD()` would derive from all the rows so far."""
        curvature = _FITTED_CURVATURE * self.curvature
        loads = curvature * np.append(self._squares(self.mean, self.variance), [1.0] * model.intercept)
        scale = np.divide(1, loads + model._l2, out=np.zeros(len(loads)), where=loads > 0)
        metric = core.RowMetric(scale, np.where(self.is_centred, self.mean, 0.0))
        row_smoothness, smoothness = float((scale * loads).sum()) or 1.0, float((scale * model._l2).max())

        average_power = 0.0 if method.average is True else None
        if method.average == "auto" and not model._has_l1:
            average_power = _AVERAGE_POWER
        method = replace(method, preconditioner="diagonal", average=average_power is not None)
        return derived_plan(method, metric, average_power, row_smoothness, smoothness, batch=1)
