"""When to stop on an objective that need be neither convex nor positive.

Every test rests on the Newton step p and the fall that it promises, which no change of units alters.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._native import core
from .._validation import EPSILON, Array
from ..problems.base import Problem, Trait
from ..result import Status
from .base import CONVERGED, DEFAULT_TOL, Answer, Settings, Verdict
lazy from ..methods import ProxNewton
lazy from ..methods.preconditioners import KINDS, strongest_preconditioner

SHORT = Verdict(Status.LIMIT, "short of the tolerance")
UNBOUNDED = Verdict(Status.NO_OPTIMUM, "the objective falls without limit")
STUCK = Verdict(
    Status.STALLED,
    "no step lowers the objective; it may be noisy or not smooth, or its gradient wrong (see check_gradient)",
)
FADED = Verdict(
    Status.STALLED, "the objective underflows while the parameters still move; it may have no finite optimum"
)
UNDERFLOW = 1e-290  # A little further down, a gradient rounds to 0 and any point looks stationary.
ENDLESS = 1e120  # No optimum lies this far out, or this far down.

_LEAST_PRODUCTS = 50
_MOST_PROXIMAL_STEPS = 200
# The least curvature, relative to the preconditioner's, along which a slope must not go unnoticed.
_WEAKEST_IN_FEW, _WEAKEST_IN_MANY, _FEW = 1e-12, 1e-6, 200


class Stationarity:
    """A point passes if the promised fall is below `tol` times both |f| and the fall so far.

    Where the minimum is 0 that never happens, and it passes if p changes no parameter by over `tol` of
    its size. Where rounding has stopped all progress, either test is eased.
    """

    def __init__(
        self, problem: Problem, settings: Settings, objective: Any, start: Array, value: float | None = None
    ) -> None:
        self._problem = problem
        self._settings = settings
        self._tol = settings.tol or DEFAULT_TOL
        self._objective = objective
        self._reach = np.abs(start)
        self._faint_point: Array | None = None
        self.first_value = self._evaluate(start)[1] if value is None else value
        if not math.isfinite(self.first_value):
            raise ValueError(f"the objective is {self.first_value} at the starting point; choose another x0")

    def note(self, x: Array) -> None:
        """Learn the size of parameters that may be on their way to 0."""
        np.maximum(self._reach, np.abs(x), out=self._reach)

    def target(self, value: float) -> float:
        """The fall that is small enough, unless the minimum is 0."""
        fall = max(self.first_value - value, 100 * EPSILON * abs(value) / self._tol)
        return self._tol * min(abs(value), fall)

    def is_near_zero(self, value: float) -> bool:
        return abs(value) <= self._tol * (self.first_value - value)

    def is_fading(self, x: Array, value: float) -> bool:
        """Whether `x` has moved since the last call. For values below `UNDERFLOW`, as far out on exp(-x)."""
        before, self._faint_point = self._faint_point, x
        if before is None or not self.is_near_zero(value):
            return False
        return bool((np.abs(x - before) > self._tol * np.maximum(self._reach, np.abs(x))).any())

    def assess(self, x: Array, *, effort: int = 0, is_final: bool = True, is_stuck: bool = False) -> Answer:
        """`effort` allows that many products. A check that is not final may understate a gap that fails."""
        point, value = self._evaluate(x)
        if value < -ENDLESS or core.magnitude_range(x)[0] > ENDLESS:
            return Answer(UNBOUNDED, x, value, math.inf)
        if not math.isfinite(value):
            return Answer(SHORT, x, value, math.inf)
        target = self._tol * abs(value) if is_stuck else self.target(value)
        if not self._problem._has(Trait.NO_L1):
            gap = self.relative(self._proximal_fall(x, value, target), target)
            return Answer(CONVERGED if gap <= self._tol else SHORT, x, value, gap)

        may_be_zero = is_stuck or self.is_near_zero(value)
        curvature = self._objective.curvature(point, 1.0)
        is_few = len(x) <= _FEW
        decrement = core.newton_decrement(
            curvature,
            curvature.approximate(self._approximation(), 0.0),
            point.gradient,
            target,
            math.inf if is_final or may_be_zero else target,
            _WEAKEST_IN_FEW if is_few else _WEAKEST_IN_MANY,
            max(effort, _LEAST_PRODUCTS, 2 * len(x) if is_few else 0),
        )
        fall = decrement.gap
        gap = self.relative(fall, target)
        if gap > self._tol and may_be_zero and (is_stuck or abs(value) <= 10 * fall):
            move = self._relative_move(x, decrement.step)
            if fall <= self._tol * max(self.first_value - value, abs(value)) or (is_stuck and value == 0):
                gap = min(gap, move * move if is_stuck else move)
            if gap > self._tol and fall <= _rounding_level(curvature, x):
                gap = 0.0
        return Answer(CONVERGED if gap <= self._tol else SHORT, x, value, gap)

    def _evaluate(self, x: Array) -> tuple[Any, float]:
        point = self._objective.evaluate(x)
        return point, point.value + self._problem._nonsmooth_value(x)

    def relative(self, fall: float, target: float) -> float:
        if fall == 0:
            return 0.0
        return self._tol * fall / target if target > 0 and fall >= 0 else math.inf

    def _relative_move(self, x: Array, step: Array) -> float:
        """Each parameter's move beside its size, or if that is less, what is left of it beside its reach."""
        size, move = np.abs(x), np.abs(step)
        with np.errstate(all="ignore"):
            ratios = np.fmin(move / (size + 1e-3 * self._reach), (size + move) / self._reach)
        return float(np.fmax.reduce(ratios, initial=0.0))

    def _approximation(self) -> Any:
        return KINDS[strongest_preconditioner(self._problem)]

    def _proximal_fall(self, x: Array, value: float, target: float) -> float:
        """With l1, go on from `x` by the one method that can measure what is left."""
        run = self._problem._run_of(ProxNewton(), replace(self._settings, x0=x, tol=self._tol / 4))
        while (
            run.verdict is None and run.updates < _MOST_PROXIMAL_STEPS and value - run.solver.value <= target
        ):
            run.advance(1, math.inf)
        reached = run.finish(run.verdict or SHORT)
        return max(value - reached.value, 0) + reached.gap * abs(reached.value)


def _rounding_level(curvature: Any, x: Array) -> float:
    """The rise from an error of a few dozen roundings in every parameter."""
    pattern = np.cos(np.arange(len(x)) ** 2.0)  # As good as random, and the same every time.
    error = 32 * EPSILON * x * pattern
    return float((error * curvature.multiply(error)).sum())
