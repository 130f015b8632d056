"""The interface between the driver and a method."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._validation import Array, checked_seed, number
from ..problems.base import Problem
from ..result import Status
lazy from ..methods import Method

DEFAULT_TOL = 1e-8


@dataclass(frozen=True)
class Settings:
    """The arguments of `minimize` that bear on the answer."""

    x0: Array | None = None
    tol: float | None = None
    seed: int = 0
    most_updates: float = math.inf  # Only the automatic choice heeds it.

    @staticmethod
    def checked(problem: Problem, x0: Any = None, tol: Any = None, seed: Any = 0) -> Settings:
        return Settings(
            None if x0 is None else problem._checked_point("x0", x0),
            None if tol is None else number("tol", tol),
            checked_seed("seed", seed),
        )


class Verdict(NamedTuple):
    status: Status
    message: str


CONVERGED = Verdict(Status.CONVERGED, "converged")
STALLED = Verdict(Status.STALLED, "rounding errors stopped all progress")


class Answer(NamedTuple):
    verdict: Verdict
    x: Array
    value: float
    gap: float  # Relative.
    gap_is_bound: bool = False


class Run(ABC):
    """How the driver divides the work into calls of `advance` must not change the result."""

    solver: Any  # Compiled. A run that is made of other runs has none, and overrides `x` and `updates`.
    verdict: Verdict | None = None  # Set once the run has ended of its own accord.
    epoch_updates: int = 1
    digits: float = 0.0  # Roughly how many of the optimal value it has gained, if it can tell.

    def __init__(self, problem: Problem, method: Method, settings: Settings) -> None:
        self.problem = problem
        self.method = method
        self.settings = settings
        self.tol = DEFAULT_TOL if settings.tol is None else settings.tol

    @property
    def x(self) -> Array:
        return self.solver.x

    @property
    def updates(self) -> int:
        return self.solver.updates

    @property
    @abstractmethod
    def passes(self) -> float: ...

    @abstractmethod
    def advance(self, max_updates: int, max_passes: float) -> None:
        """Do a fraction of a second's work, or one iteration, within the limits."""

    @abstractmethod
    def finish(self, verdict: Verdict) -> Answer: ...

    def default_budget(self) -> tuple[float, float]:
        """The updates and passes allowed when the caller sets no limit."""
        return self.method._default_iterations, math.inf

    def known(self) -> tuple[float, float] | None:
        """The value and gradient norm at `x`, if the run has them anyway."""
        return None

    def evaluate(self, x: Array) -> tuple[float, float]:
        """The value and gradient norm at `x`, at no cost to the run's passes or random numbers."""
        point = self._spare_objective.evaluate(x)
        with np.errstate(over="ignore"):
            return point.value + self.problem._nonsmooth_value(x), math.sqrt(np.square(point.gradient).sum())

    def _verdict_at_infimum(self) -> Verdict:
        reason = self.problem._never_attains_infimum()
        return Verdict(Status.NO_OPTIMUM, reason) if reason else CONVERGED

    @cached_property
    def _spare_objective(self) -> Any:
        return self.problem._objective(self.settings)

    @cached_property
    def _rounding_level(self) -> float:
        return self.problem._rounding_level()


def relative_gap(gap: float, value: float, rounding_level: float) -> float:
    """No built-in loss is negative, so the gap is at most the value itself."""
    gap = value if math.isnan(gap) else min(gap, value)
    return (gap - rounding_level) / value if gap > rounding_level else 0.0
