"""Coefficients that must not be negative, by Lawson and Hanson's active set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._validation import LARGEST, Array
from ..problems import LinearModel
from ..result import Result

type Solve = Callable[[LinearModel, Array | None], Result]


def solve_positive(model: LinearModel, x0: Array | None, solve: Solve) -> Result:
    """Each round solves with some coefficients held at 0 by an overwhelming l1 penalty."""
    d = model.n_features
    is_held: Any = np.zeros(d, bool)
    feasible: Array | None = None
    best: Result | None = None
    while True:
        result = solve(model._with_penalty(model.l2, np.where(is_held, LARGEST, model.l1)), x0)
        x0 = result.x.copy()
        is_negative = x0[:d] < 0
        if is_negative.any():
            if feasible is not None:  # Go only as far as the first bound, so that the objective falls.
                reach = np.divide(feasible[:d], feasible[:d] - x0[:d], out=np.ones(d), where=is_negative)
                is_negative &= reach == reach.min()
                x0 = feasible = feasible + reach.min() * (x0 - feasible)
            is_held |= is_negative
            x0[:d] = np.where(is_held, 0.0, np.maximum(x0[:d], 0))
            continue
        if best is not None and not result.fun < best.fun:
            return best
        best, feasible = result, x0
        is_pushed = (x0[:d] == 0) & (model.gradient(x0)[:d] < -model._l1[:d])
        if not (is_held & is_pushed).any() or not result.converged:
            return best
        is_held = (x0[:d] == 0) & ~is_pushed
