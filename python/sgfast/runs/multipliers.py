"""The run of `AugmentedLagrangian`: the hinge loss as a series of smooth problems."""

import math

import numpy as np

from .._validation import Array
from ..losses import logistic
from ..problems import LinearModel
from .base import CONVERGED, STALLED, Answer, Run, Settings, Verdict, relative_gap
lazy from ..methods import Method


class MultiplierRun(Run):
    """In the variables x / mu, each smooth problem is a logistic regression with offsets.

    Rows far beyond the margin are left out of it, which only lowers its optimum.
    """

    problem: LinearModel
    _SHRINKAGE = 2.5  # Of mu, from one smooth problem to the next.
    _LOOSEST_TOL, _TIGHTEST_TOL = 1e-2, 1e-14  # For a smooth problem.
    _LARGEST_LOGIT = 25.0  # A multiplier any closer to 0 or 1 would be slow to come back.
    _FAR = 30.0  # Times mu.

    def __init__(self, problem: LinearModel, method: Method, settings: Settings) -> None:
        super().__init__(problem, method, settings)
        self._done = 0, 0.0  # The updates and passes of the finished smooth problems.
        self._mu = 0.35
        self._logits = np.zeros(problem.n_samples)
        self._is_kept = np.ones(problem.n_samples, bool)
        self._lower_bound, self._gap = 0.0, math.inf
        self._best = math.inf, problem._start(settings)
        self._begin(self._best[1], self._LOOSEST_TOL)

    def _begin(self, x: Array, tol: float) -> None:
        problem, mu = self.problem, self._mu
        signs, given = problem._y, 0.0 if problem._offset is None else problem._offset
        offset = (given - signs) / mu - signs * self._logits
        smooth = problem._with_loss(logistic, np.maximum(signs, 0), offset)
        if not self._is_kept.all():
            smooth = smooth._with_rows(np.flatnonzero(self._is_kept))
        self._share = share = smooth._total_weight / problem._total_weight
        self._smooth = smooth._with_penalty(problem.l2 * mu / share, problem.l1 / share)
        self._smooth._is_smoothed_hinge = True
        self._inner = self._smooth._automatic_run(Settings(x / mu, tol, self.settings.seed))

    @property
    def x(self) -> Array:
        return self._mu * self._inner.x

    @property
    def updates(self) -> int:
        return self._done[0] + self._inner.updates

    @property
    def passes(self) -> float:
        return self._done[1] + self._inner.passes * self._smooth.n_samples / self.problem.n_samples

    def advance(self, max_updates: int, max_passes: float) -> None:
        self._inner.advance(max_updates, max_passes)
        if self._inner.verdict is None:
            return
        problem, unit = self.problem, self._mu * self._share
        smooth = self._inner.finish(self._inner.verdict)
        x = self._mu * smooth.x
        point = self._spare_objective.evaluate(x)
        shortfalls = 1 - problem._y * point.predictions
        self._consider(x, point.value + problem._nonsmooth_value(x))
        # Where the classes are separable, the least shortfall outweighs a weak penalty.
        is_separable = (worst := shortfalls.max()) < 0.5
        if is_separable and worst > 0:
            stretched = x / (1 - worst)
            self._consider(stretched, self._spare_objective.value(stretched))
        constant = np.average(np.logaddexp(0, self._logits[self._is_kept]), weights=self._smooth._weights)
        bound, value = unit * (smooth.value * (1 - smooth.gap) - constant), self._best[0]
        # Rounding can hide a smooth problem's gap along a nearly flat direction. This shows that it has.
        ceiling = value * (1 + 1e-12) + self._rounding_level
        if max(self._lower_bound, bound) > ceiling:  # Unless it is the value that is rounded.
            ceiling += min(problem._rounding_level(self._best[1]), 0.5 * self.tol * value)
        self._lower_bound = max((each for each in (self._lower_bound, bound) if each <= ceiling), default=0.0)

        gap, last_gap = value - self._lower_bound, self._gap
        self._gap = gap
        # Where rounding is all that is left, further problems only grow harder.
        if self._mu < 1e-13 or (self._mu < 1e-7 and 0.9 * last_gap < gap < 10 * self.tol * value):
            self._rounding_level = problem._rounding_level(x)
        margin = 0.1 if problem._is_unpenalised else 1.0  # For what it may hide unseen.
        if self.tol > 0 and gap <= margin * self.tol * value + self._rounding_level:
            self.verdict = CONVERGED
        elif self.tol > 0 and self._mu < 1e-13:
            self.verdict = CONVERGED if gap <= self.tol * value + self._rounding_level else STALLED
        else:
            self._done = self.updates, self.passes + 1
            self._move_multipliers(shortfalls)
            # The next problem is solved to well within the present gap, in its own units.
            wanted = max(0.05 * gap, 0.2 * self.tol * value) / (unit * smooth.value + 1e-300)
            wanted *= 1e-3 if is_separable else 1
            self._begin(x, min(max(wanted, self._TIGHTEST_TOL), self._LOOSEST_TOL))

    def _consider(self, x: Array, value: float) -> None:
        if value < self._best[0]:
            self._best = value, x

    def _move_multipliers(self, shortfalls: Array) -> None:
        """Unless a row that was left out has come back. The same problem is then solved with more rows."""
        if np.any(shortfalls[~self._is_kept] > self._mu):
            self._is_kept |= shortfalls > -self._FAR * self._mu
            return
        self._logits = np.clip(
            self._logits + shortfalls / self._mu, -self._LARGEST_LOGIT, self._LARGEST_LOGIT
        )
        self._mu = max(self._mu / self._SHRINKAGE, 1e-14)
        is_near = (shortfalls > -self._FAR * self._mu) | (self._logits > -self._LARGEST_LOGIT)
        # A feature with no penalty could run away once its rows were gone.
        may_leave_out = self.problem.n_samples > 1000 and np.all(self.problem.l2 + self.problem.l1)
        self._is_kept = is_near if may_leave_out and 0 < is_near.mean() < 0.7 else np.ones_like(is_near)

    def finish(self, verdict: Verdict) -> Answer:
        self._consider(self.x, self.evaluate(self.x)[0])
        value, x = self._best
        return Answer(verdict, x, value, relative_gap(value - self._lower_bound, value, self._rounding_level))
