"""Methods that work through the dual problem, and so can handle the hinge loss."""

import math
from dataclasses import dataclass

import numpy as np

from .._native import core
from .._validation import Array
from ..losses import logistic
from ..problems import LinearModel
from ..problems.base import Trait
from ..result import Status
from ..runs import Answer, Run, Settings, Verdict
from ..runs.base import CONVERGED, STALLED, relative_gap
from .base import Method


@dataclass(frozen=True)
class SDCA(Method):
    """Stochastic dual coordinate ascent. It stops on a duality gap, and uses only the intercept of `x0`."""

    needs = (Trait.LINEAR, Trait.DUAL, Trait.RIDGE, Trait.NO_L1)

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        return _DualAscentRun(problem, self, settings)


@dataclass(frozen=True)
class AugmentedLagrangian(Method):
    """The hinge loss, with any penalty and on raw columns, as a short series of logistic problems.

    Each row's max(0, s) becomes mu log(1 - a + a exp(s / mu)), where a is its multiplier. That never exceeds
    the hinge, so each smooth optimum is a lower bound; the multipliers then move, and mu shrinks.
    """

    needs = (Trait.LINEAR, Trait.HINGE)
    _default_iterations = 5000

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        return _MultiplierRun(problem, self, settings)


class _DualAscentRun(Run):
    problem: LinearModel

    def __init__(self, problem: LinearModel, method: SDCA, settings: Settings) -> None:
        super().__init__(problem, method, settings)
        weakest = float(np.min(problem.l2))
        # A dual step divides a row's squared norm by l2, which must not overflow.
        if weakest < 1e-15 and core.magnitude_range(problem._matrix.values)[0] ** 2 > 1e280 * weakest:
            raise ValueError("l2 is too small beside X for SDCA; use Newton() or leave the method out")
        self._objective = problem._objective(settings)
        self.solver = core.SDCA(self._objective, problem._start(settings), settings.seed)
        self._objective.passes = 0
        self.epoch_updates = problem.n_samples
        self._largest_gap = 0.0

    @property
    def passes(self) -> float:
        return self._objective.passes

    def default_budget(self) -> tuple[float, float]:
        return math.inf, max(5000, 500_000 / self.problem.n_samples)

    def known(self) -> tuple[float, float] | None:
        return (self.solver.value, math.nan) if self.solver.is_surveyed else None

    def advance(self, max_updates: int, max_passes: float) -> None:
        solver = self.solver
        count = max(1, math.ceil(min(max_updates, max_passes * self.problem.n_samples - 1e-6)))
        solver.advance(count, self.tol, self._rounding_level)
        if not solver.is_surveyed:
            return
        self._largest_gap = max(self._largest_gap, solver.gap, solver.value)
        if 0 < solver.gap <= self._largest_gap < math.inf:
            self.digits = math.log10(self._largest_gap) - math.log10(solver.gap)
        if self.tol == 0:
            return
        if reason := self.problem._lacks_optimum(solver.value, False):
            self.verdict = Verdict(Status.NO_OPTIMUM, reason)
        elif min(solver.gap, solver.value) <= self.tol * solver.value + self._rounding_level:
            self.verdict = self._verdict_at_infimum()

    def finish(self, verdict: Verdict) -> Answer:
        solver = self.solver
        if self.known() is None:
            solver.survey()
        gap = relative_gap(solver.gap, solver.value, self._rounding_level)
        return Answer(verdict, self.x, solver.value, gap, not self.problem.intercept)


class _MultiplierRun(Run):
    """In the variables x / mu, each smooth problem is a logistic regression with offsets."""

    problem: LinearModel
    _SHRINKAGE = 4.0  # Of mu, from one smooth problem to the next.
    _LOOSEST_TOL, _TIGHTEST_TOL = 1e-2, 1e-14  # For a smooth problem.
    _LARGEST_LOGIT = 25.0  # A multiplier any closer to 0 or 1 would be slow to come back.

    def __init__(self, problem: LinearModel, method: AugmentedLagrangian, settings: Settings) -> None:
        super().__init__(problem, method, settings)
        self._done = 0, 0.0  # The updates and passes of the finished smooth problems.
        self._mu = 0.5
        self._logits = np.zeros(problem.n_samples)
        self._lower_bound = 0.0
        self._best = math.inf, problem._start(settings)
        self._begin(self._best[1], self._LOOSEST_TOL)

    def _begin(self, x: Array, tol: float) -> None:
        problem, mu = self.problem, self._mu
        signs, given = problem._y, 0.0 if problem._offset is None else problem._offset
        offset = (given - signs) / mu - signs * self._logits
        smooth = problem._with_loss(logistic, np.maximum(signs, 0), offset)
        smooth = smooth._with_penalty(problem.l2 * mu, problem.l1)
        self._inner = smooth._automatic_run(Settings(x / mu, tol, self.settings.seed))

    @property
    def x(self) -> Array:
        return self._mu * self._inner.x

    @property
    def updates(self) -> int:
        return self._done[0] + self._inner.updates

    @property
    def passes(self) -> float:
        return self._done[1] + self._inner.passes

    def advance(self, max_updates: int, max_passes: float) -> None:
        self._inner.advance(max_updates, max_passes)
        if self._inner.verdict is None:
            return
        problem, mu = self.problem, self._mu
        smooth = self._inner.finish(self._inner.verdict)
        x = mu * smooth.x
        point = self._spare_objective.evaluate(x)
        self._best = min(self._best, (point.value + problem._nonsmooth_value(x), x), key=lambda pair: pair[0])
        constant = np.average(np.logaddexp(0, self._logits), weights=problem._weights)
        bound, value = mu * (smooth.value * (1 - smooth.gap) - constant), self._best[0]
        # Rounding can hide a smooth problem's gap along a nearly flat direction. This shows that it has.
        if bound <= value * (1 + 1e-12) + self._rounding_level:
            self._lower_bound = max(self._lower_bound, bound)

        gap = value - self._lower_bound
        margin = 0.1 if problem._is_unpenalised else 1.0  # For what it may hide unseen.
        if self.tol > 0 and gap <= margin * self.tol * value + self._rounding_level:
            self.verdict = CONVERGED
        elif self.tol > 0 and mu < 1e-13:
            self._rounding_level = problem._rounding_level(x)
            self.verdict = CONVERGED if gap <= self.tol * value + self._rounding_level else STALLED
        else:
            self._logits += (1 - problem._y * point.predictions) / mu
            np.clip(self._logits, -self._LARGEST_LOGIT, self._LARGEST_LOGIT, out=self._logits)
            self._done = self.updates, self.passes + 1
            self._mu = max(mu / self._SHRINKAGE, 1e-14)
            # The next problem is solved to well within the present gap, in its own units.
            wanted = max(0.01 * gap, 0.2 * self.tol * value) / (mu * smooth.value + 1e-300)
            self._begin(x, min(max(wanted, self._TIGHTEST_TOL), self._LOOSEST_TOL))

    def finish(self, verdict: Verdict) -> Answer:
        value, x = min(self._best, (self.evaluate(self.x)[0], self.x), key=lambda pair: pair[0])
        return Answer(verdict, x, value, relative_gap(value - self._lower_bound, value, self._rounding_level))
