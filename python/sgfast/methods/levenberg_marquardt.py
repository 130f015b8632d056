"""The method for nonlinear least squares."""

import math
from dataclasses import dataclass

import numpy as np

from .._native import core
from .._validation import number
from ..problems.base import Trait
from ..problems.least_squares import LeastSquares, checked_fit, named
from ..result import Status
from ..runs import DEFAULT_TOL, Answer, Run, Settings, Verdict
from ..runs.base import CONVERGED
from .base import Method


@dataclass(frozen=True)
class LevenbergMarquardt(Method):
    """x <- x + s, where s minimises |r + J s| within the bounds and a trust region |D s| <= radius.

    D holds the norms of the columns of J, so the parameters' units do not matter. Wherever the Gauss-Newton
    step fits the region, it is taken undamped.

    Args:
        radius: The first radius, as a multiple of |D x0|. With infinity the first trial is Gauss-Newton's.
    """

    radius: float = 1.0
    needs = (Trait.RESIDUALS,)
    _default_iterations = 5000

    def __post_init__(self) -> None:
        if self.radius != math.inf:
            number("radius", self.radius, strict=True)

    def _run(self, problem: LeastSquares, settings: Settings) -> Run:
        return _LeastSquaresRun(problem, self, settings)


class _LeastSquaresRun(Run):
    """A pass is a call of one of the user's functions. NumPy's warnings at trial points are silenced."""

    def __init__(self, problem: LeastSquares, method: LevenbergMarquardt, settings: Settings) -> None:
        super().__init__(problem, method, settings)
        start = problem._start(settings)
        residuals, self._calls = problem._compiled(len(start))
        fit = checked_fit(residuals, "x0", start)
        with np.errstate(all="ignore"):
            self.solver = core.LevenbergMarquardt(
                residuals, fit, method.radius, self.tol or DEFAULT_TOL, not settings.tol
            )

    @property
    def passes(self) -> float:
        return float(self._calls.count)

    def known(self) -> tuple[float, float]:
        return self.solver.value, self.solver.gradient_norm

    def advance(self, max_updates: int, max_passes: float) -> None:
        with np.errstate(all="ignore"):
            self.solver.advance()
        if self.solver.finished and self.tol > 0:
            self.verdict = self._judge()

    def _judge(self) -> Verdict:
        solver = self.solver
        if solver.suspect:
            return Verdict(Status.STALLED, f"jac contradicts the residuals for {named(solver.suspect)}")
        if solver.idle:
            return Verdict(Status.RANK_DEFICIENT, f"here the residuals do not vary with {named(solver.idle)}")
        if solver.dependent:
            return Verdict(
                Status.RANK_DEFICIENT, f"the other parameters can stand in for {named(solver.dependent)}"
            )
        if solver.gap <= self.tol:
            return CONVERGED
        return Verdict(Status.STALLED, "no step lowers the value, although the Jacobian says that one should")

    def finish(self, verdict: Verdict) -> Answer:
        # A Jacobian that is blind to a parameter, or wrong, says nothing about the gap.
        is_known = verdict.status is not Status.RANK_DEFICIENT and not self.solver.suspect
        return Answer(verdict, self.x, self.solver.value, self.solver.gap if is_known else math.nan)
