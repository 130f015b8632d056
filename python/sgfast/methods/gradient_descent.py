"""Gradient descent."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native import core
from .._validation import choice
from ..problems.base import Problem, Trait
from ..runs import Run, Settings
from ..runs.monitored import MonitoredRun
from ..schedules import Schedule, tabulate
from .base import Method, check_step
from .preconditioners import check_preconditioner, fixed_preconditioner, is_named, preconditioner_needs

_LINE_SEARCH = np.array([-1.0])  # A negative step asks the solver to search for one.


@dataclass(frozen=True)
class GradientDescent(Method):
    """x <- x - a P g, with the full gradient g.

    Args:
        step: A number or a schedule. None means an exact line search.
        nesterov: Whether to accelerate, restarting whenever the momentum points uphill.
        preconditioner: P, fixed for the whole run: None, "diagonal", "cholesky", "sampled" or a positive
            definite matrix. "auto" is None if a step is given, and "diagonal" otherwise.
    """

    step: float | Schedule | None = None
    nesterov: bool = False
    preconditioner: Any = "auto"

    needs = (Trait.GRADIENT, Trait.SMOOTH, Trait.NO_L1)
    _default_iterations = 20_000

    def __post_init__(self) -> None:
        check_step(self.step)
        choice("nesterov", self.nesterov, (True, False))
        check_preconditioner(self.preconditioner)

    def _needs(self) -> tuple[Trait, ...]:
        return self.needs + preconditioner_needs(self.preconditioner)

    def _run(self, problem: Problem, settings: Settings) -> Run:
        method = self
        if is_named(self.preconditioner, "auto"):
            is_derived = self.step is None and problem._has(Trait.LINEAR)
            method = replace(self, preconditioner="diagonal" if is_derived else None)
        return _DescentRun(problem, method, settings)


class _DescentRun(MonitoredRun):
    def __init__(self, problem: Problem, method: GradientDescent, settings: Settings) -> None:
        start = problem._start(settings, textbook=method.step is not None or method.preconditioner is None)
        super().__init__(problem, method, settings, start)
        self._step = method.step
        self._objective = problem._objective(settings)
        preconditioner = fixed_preconditioner(method.preconditioner, self._objective, start)
        # Trials along a linear model's line cost next to nothing.
        line_accuracy = 1e-6 if problem._has(Trait.LINEAR) else 1e-3
        self.solver = core.GradientDescent(
            self._objective, start, preconditioner, method.nesterov, line_accuracy
        )
        self._objective.passes = 0

    @property
    def passes(self) -> float:
        return self._objective.passes

    def _between_checks(self) -> int:
        return 4 if self.updates > 2 else 1

    def _advance(self, max_updates: int, max_passes: float) -> None:
        self.solver.advance(
            _LINE_SEARCH if self._step is None else tabulate("step", self._step, self.updates, 1)
        )
