"""How long a run may go on."""

import math
from typing import Any, NamedTuple

from ._validation import integer, number
from .problems import Problem
from .runs import Run

_UNLIMITED = 2**62


class Limits(NamedTuple):
    updates: int = _UNLIMITED
    passes: float = math.inf
    seconds: float = math.inf

    @staticmethod
    def checked(problem: Problem, max_iter: Any, max_epochs: Any, max_time: Any) -> Limits | None:
        if max_iter is None and max_epochs is None and max_time is None:
            return None
        if max_epochs is not None and problem.n_samples is None:
            raise ValueError("this problem has no epochs: limit it with max_iter or max_time")
        return Limits(
            _UNLIMITED if max_iter is None else integer("max_iter", max_iter, least=0),
            math.inf if max_epochs in (None, math.inf) else number("max_epochs", max_epochs),
            math.inf if max_time in (None, math.inf) else number("max_time", max_time),
        )

    @staticmethod
    def default_for(run: Run) -> Limits:
        updates, passes = run.default_budget()
        return Limits(int(min(updates, _UNLIMITED)), passes)

    def reached(self, updates: int, passes: float, seconds: float) -> str | None:
        if updates >= self.updates:
            return f"{self.updates} updates"
        if passes >= self.passes * (1 - 1e-12):  # Passes are summed from rounded fractions.
            return f"{self.passes:g} epochs"
        return f"{self.seconds:g} s" if seconds >= self.seconds else None
