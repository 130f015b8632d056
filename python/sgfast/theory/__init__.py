"""The analysis of stochastic gradient methods, as functions of a problem's constants."""

from .assumptions import Constants
from .exact import exact_ridge_gap
from .lemmas import (
    batched,
    descent_from_gradient,
    descent_from_moments,
    diminishing_step_gap,
    diminishing_step_gradient,
    fixed_step_gap,
    fixed_step_gradient,
    largest_safe_step,
    noise_floor,
)
from .measure import constants
from .planning import Work, best_diminishing, critical_batch_size, gradient_descent_rate, work_to_reach

__all__ = [
    "Constants",
    "Work",
    "batched",
    "best_diminishing",
    "constants",
    "critical_batch_size",
    "descent_from_gradient",
    "descent_from_moments",
    "diminishing_step_gap",
    "diminishing_step_gradient",
    "exact_ridge_gap",
    "fixed_step_gap",
    "fixed_step_gradient",
    "gradient_descent_rate",
    "largest_safe_step",
    "noise_floor",
    "work_to_reach",
]
