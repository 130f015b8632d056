"""Finds a step for an objective that offers nothing but the gradients of batches."""

import math
from typing import Any

import numpy as np

from .._native import core
from .._validation import Array

_BATCHES = 15
_MOST_TRIALS = 60


def probed_step(objective: Any, start: Array, preconditioner: Any, batch: int) -> float:
    """About the step that minimises a typical batch along its own gradient."""
    sampler = core.Sampler(objective.samples, True, 0)
    steps = [1.0]
    for _ in range(_BATCHES):
        rows = sampler.draw(batch)
        gradient = objective.batch_gradient(start, rows)
        direction = preconditioner.apply(gradient)
        slope = float((gradient * direction).sum())
        if 0 < slope < math.inf:
            steps.append(_step_along(objective, start, rows, direction, slope, steps[-1]))
    return float(np.median(steps[1:] or steps))


def _step_along(
    objective: Any, start: Array, rows: Any, direction: Array, slope: float, step: float
) -> float:
    """The secant step, from a trial that uses up a fair share of the slope."""
    short, long = 0.0, math.inf
    for _ in range(_MOST_TRIALS):
        there = objective.batch_gradient(start - step * direction, rows)
        used = abs(1 - float((there * direction).sum()) / slope)
        if 0.1 <= used <= 0.7:
            return step / used
        short, long = (step, long) if used < 0.1 else (short, step)
        if long < 2 * short:
            break
        step = step / 8 if short == 0 else step * 8 if long == math.inf else math.sqrt(short * long)
    return short or step
