"""The seven lemmas, after Bottou, Curtis and Nocedal. `Constants` defines the symbols.

A `step` is a number, a schedule, or the `SGD` that will run. An `SGD` brings its own batch size, and is
refused if the analysis does not cover it. `updates` is a count of finished updates or an array of them, like
`history.updates`, and `initial_gap` is D = F(x0) - optimal_value.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._validation import number
from ..methods import SGD, Method
from ..schedules import Constant, Cosine, Diminishing, Geometric, Polynomial, Schedule, StepDecay, tabulate
from .assumptions import Constants, textbook_parts, update_counts, variance_factor

type Step = float | Schedule | SGD

_MOST_SUMMED_STEPS = 10**7


def largest_safe_step(constants: Constants) -> float:
    """mu / (L M_G): the longest step that Lemmas 3, 4, 6 and 7 allow."""
    return checked(constants).alignment / (constants.smoothness * constants.moment_growth)


def noise_floor(constants: Constants, step: Step) -> float:
    """a L M / (2 c mu): what is left of Lemma 3's bound after any number of updates."""
    constants, size = _fixed_safe_step(constants, step)
    return size * constants.smoothness * constants.noise / (2 * contraction(constants))


def descent_from_moments(
    constants: Constants, step: Step, *, inner_product: float, second_moment: float
) -> float:
    """Lemma 1: one update changes F by at most `-a grad F . E g + a^2 L E|g|^2 / 2` in expectation.

    `inner_product` is `grad F . E g`, and `second_moment` is `E|g|^2`.
    """
    constants, size = _fixed_step(constants, step)
    gain = size * number("inner_product", inner_product, least=-math.inf)
    return size**2 * constants.smoothness * number("second_moment", second_moment) / 2 - gain


def descent_from_gradient(constants: Constants, step: Step, *, gradient_norm: float) -> float:
    """Lemma 2: the same change is at most `-(mu - a L M_G / 2) a |grad F|^2 + a^2 L M / 2`."""
    constants, size = _fixed_step(constants, step)
    square = number("gradient_norm", gradient_norm) ** 2
    return descent_from_moments(
        constants,
        size,
        inner_product=constants.alignment * square,
        second_moment=constants.noise + constants.moment_growth * square,
    )


def fixed_step_gap(constants: Constants, step: Step, updates: Any, *, initial_gap: float) -> Any:
    """Lemma 3: with a fixed step, the expected gap is at most `floor + (1 - a c mu)^updates (D - floor)`."""
    constants, size = _fixed_safe_step(constants, step)
    floor = noise_floor(constants, size)
    # 1 - a c mu would round to 1 on a badly conditioned problem.
    rate = math.log1p(-min(size * contraction(constants), math.nextafter(1, 0)))
    exponent = rate * update_counts(updates)
    return number("initial_gap", initial_gap) * np.exp(exponent) - floor * np.expm1(exponent)


def diminishing_step_gap(constants: Constants, step: Step, updates: Any, *, initial_gap: float) -> Any:
    """Lemma 4: with steps `beta / (gamma + k)`, the expected gap is at most `v / (gamma + updates + 1)`.

    Here `v = max(beta^2 L M / (2 (beta c mu - 1)), (gamma + 1) D)`.
    """
    constants, schedule = _unpacked(constants, step)
    if not isinstance(schedule, Diminishing):
        raise ValueError(f"Lemma 4 needs a Diminishing(beta, gamma) schedule, not {schedule!r}")
    beta, gamma = schedule.beta, schedule.gamma
    margin = beta * contraction(constants) - 1
    if margin <= 0:
        raise ValueError(
            f"Lemma 4 needs beta > 1 / (strong_convexity * alignment) = {1 / contraction(constants):.6g}, "
            f"but beta is {beta:.6g}"
        )
    if gamma == 0:
        raise ValueError("Lemma 4 needs gamma > 0")
    _require_safe(constants, beta / (gamma + 1))
    from_noise = beta**2 * constants.smoothness * constants.noise / (2 * margin)
    from_start = (gamma + 1) * number("initial_gap", initial_gap)
    return max(from_noise, from_start) / (gamma + 1 + update_counts(updates))


def batched(constants: Constants, batch_size: int, *, out_of: int | None = None) -> Constants:
    """Lemma 5: the constants for batches, whose M and M_V are theta times those of one sample.

    theta is `1 / b` with replacement, and `(n - b) / (b (n - 1))` for b distinct rows `out_of` n.
    """
    before = variance_factor(checked(constants).batch_size, constants.out_of)
    if before == 0:
        raise ValueError("constants for a batch of all the rows say nothing of any other batch")
    factor = variance_factor(batch_size, out_of) / before
    return replace(
        constants,
        noise=factor * constants.noise,
        noise_growth=factor * constants.noise_growth,
        batch_size=batch_size,
        out_of=out_of,
    )


def fixed_step_gradient(constants: Constants, step: Step, updates: Any, *, initial_gap: float) -> Any:
    """Lemma 6, for any smooth F: the mean of `E|grad F|^2` is at most `a L M / mu + 2 D / (updates mu a)`.

    The mean is over the points from which the updates set out.
    """
    constants, size = _fixed_safe_step(constants, step)
    counts = update_counts(updates, least=1)
    return _weighted_gradient(constants, size * counts, size**2 * counts, initial_gap)


def diminishing_step_gradient(constants: Constants, step: Step, updates: Any, *, initial_gap: float) -> Any:
    """Lemma 7: the same mean, weighted by the steps, is at most `(2 D + L M sum a^2) / (mu sum a)`.

    This tends to 0 if `sum a` is infinite and `sum a^2` finite. For a schedule of your own that cannot be
    checked, but the bound holds either way.
    """
    constants, schedule = _unpacked(constants, step)
    if (
        not callable(schedule)
        or isinstance(schedule, Constant | Cosine | Geometric | StepDecay)
        or (isinstance(schedule, Polynomial) and not 0.5 < schedule.power <= 1)
    ):
        raise ValueError(
            "Lemma 7 needs steps whose sum is infinite and whose sum of squares is finite, "
            f"such as Diminishing, or Polynomial with 0.5 < power <= 1, not {schedule!r}"
        )
    last = update_counts(updates, least=1) - 1
    if (count := int(last.max(initial=0)) + 1) > _MOST_SUMMED_STEPS:
        raise ValueError(f"Lemma 7 sums every step, so updates must be at most {_MOST_SUMMED_STEPS}")
    steps = tabulate("step", schedule, 0, count)
    _require_safe(constants, steps.max())
    number("the first step", steps[0], strict=True)
    sums, square_sums = (np.cumsum(terms)[last.astype(np.intp)] for terms in (steps, steps**2))
    return _weighted_gradient(constants, sums, square_sums, initial_gap)


def checked(constants: Any) -> Constants:
    if not isinstance(constants, Constants):
        raise TypeError(f"constants must come from theory.constants(problem), not be {constants!r}")
    return constants


def contraction(constants: Constants) -> float:
    """c mu: the share of the gap that a unit of step removes."""
    if checked(constants).strong_convexity == 0:
        raise ValueError(
            "this needs strong convexity, but strong_convexity is 0, so only Lemmas 1, 2, 6 and 7 apply. "
            "A logistic model is strongly convex with l2 > 0 and intercept=False"
        )
    return constants.strong_convexity * constants.alignment


def _weighted_gradient(constants: Constants, sums: Any, square_sums: Any, initial_gap: float) -> Any:
    from_noise = constants.smoothness * constants.noise * square_sums
    return (2 * number("initial_gap", initial_gap) + from_noise) / (constants.alignment * sums)


def _unpacked(constants: Constants, step: Step) -> tuple[Constants, float | Schedule]:
    checked(constants)
    if not isinstance(step, Method):
        return constants, step
    schedule, batch_size, preconditioner = textbook_parts(step)
    if not np.array_equal(preconditioner, constants.preconditioner):
        raise ValueError("the method and the constants must have the same preconditioner")
    return batched(constants, batch_size), schedule


def _fixed_step(constants: Constants, step: Step) -> tuple[Constants, float]:
    constants, schedule = _unpacked(constants, step)
    size = schedule.value if isinstance(schedule, Constant) else schedule
    if callable(size):
        raise ValueError(f"this needs a fixed step, not {size!r}")
    return constants, number("step", size, strict=True)


def _fixed_safe_step(constants: Constants, step: Step) -> tuple[Constants, float]:
    constants, size = _fixed_step(constants, step)
    _require_safe(constants, size)
    return constants, size


def _require_safe(constants: Constants, size: float) -> None:
    if size > (limit := largest_safe_step(constants)) * (1 + 1e-12):
        raise ValueError(f"the step {size:.6g} is too large: the largest safe step is {limit:.6g}")
