"""What the lemmas say about choosing a schedule, a batch size and a method."""

import math
from typing import NamedTuple

from .._validation import choice, integer, number
from ..schedules import Diminishing
from .assumptions import Constants
from .lemmas import batched, contraction, diminishing_step_gap, largest_safe_step


class Work(NamedTuple):
    """Counts of single-sample gradients."""

    batch: float
    stochastic: float


def best_diminishing(constants: Constants) -> Diminishing:
    """beta = 2 / (c mu), which minimises the noise in Lemma 4, starting from the largest safe step."""
    beta = 2 / contraction(constants)
    return Diminishing(beta, beta / largest_safe_step(constants) - 1)


def critical_batch_size(constants: Constants) -> float:
    """M_V / mu_G^2, or 1 if that is less. Up to about this size, the safe step grows with the batch."""
    single = batched(constants, 1)
    return max(1.0, single.noise_growth / single.amplification**2)


def work_to_reach(constants: Constants, gap: float, *, initial_gap: float, n_samples: int) -> Work:
    """Enough for gradient descent, `n kappa log(D / gap)`, and for SG on its best schedule, `b v / gap`."""
    schedule = best_diminishing(constants)
    v = (schedule.gamma + 1) * float(diminishing_step_gap(constants, schedule, 0, initial_gap=initial_gap))
    integer("n_samples", n_samples)
    if number("gap", gap, strict=True) >= initial_gap:
        return Work(0.0, 0.0)
    batch = n_samples * constants.condition_number * math.log(initial_gap / gap)
    return Work(batch, constants.batch_size * v / gap)


def gradient_descent_rate(condition_number: float, step: str = "best") -> float:
    """The most of a quadratic's gap that one gradient step leaves.

    Args:
        step: "best", for an exact line search or the step 2 / (L + c), or "1/L".
    """
    choice("step", step, ("best", "1/L"))
    if condition_number == math.inf:
        raise ValueError("a linear rate needs strong convexity, but the condition number is infinite")
    kappa = number("condition_number", condition_number, least=1)
    return ((kappa - 1) / (kappa + 1 if step == "best" else kappa)) ** 2
