"""What the analysis assumes of a problem and of a method."""

import math
from dataclasses import dataclass, field
from typing import Any

from .._validation import Array, integer, number, numeric_array, refuse_rows
from ..methods import SGD
from ..methods.preconditioners import is_named
from ..schedules import Schedule


@dataclass(frozen=True)
class Constants:
    """The constants of an objective F and its stochastic gradient g, from `constants` or your own numbers.

    Attributes:
        smoothness: L. The gradient of F is L-Lipschitz (Assumption 1).
        strong_convexity: c, or 0 if F is not strongly convex.
        noise, noise_growth: M and M_V in `Var g <= M + M_V |grad F|^2` (Assumption 2, as are the next three).
        alignment: mu in `grad F . E g >= mu |grad F|^2`.
        amplification: mu_G in `|E g| <= mu_G |grad F|`.
        optimal_value: The least value of F.
        batch_size: The number of samples in g.
        out_of: The number of rows, if a batch repeats none of them; None if it is drawn with replacement.
        preconditioner: P. Lengths are then measured in its coordinates, where `|g|^2` is `g' P g`.
        estimates: The names of the figures that are estimates. The others are guaranteed.
        condition_number: L / c.
    """

    smoothness: float
    strong_convexity: float = 0.0
    noise: float = 0.0
    noise_growth: float = 0.0
    alignment: float = 1.0
    amplification: float = 1.0
    optimal_value: float = 0.0
    batch_size: int = 1
    out_of: int | None = None
    preconditioner: Any = field(default=None, compare=False, repr=False)
    estimates: tuple[str, ...] = ()
    condition_number: float = field(init=False)

    def __post_init__(self) -> None:
        for name in ("smoothness", "alignment", "amplification"):
            number(name, getattr(self, name), strict=True)
        for name in ("strong_convexity", "noise", "noise_growth"):
            number(name, getattr(self, name))
        number("optimal_value", self.optimal_value, least=-math.inf)
        variance_factor(self.batch_size, self.out_of)
        if self.strong_convexity > self.smoothness:
            raise ValueError("strong_convexity cannot exceed smoothness")
        if self.alignment > self.amplification:
            raise ValueError("alignment cannot exceed amplification")
        ratio = self.smoothness / self.strong_convexity if self.strong_convexity else math.inf
        object.__setattr__(self, "condition_number", ratio)

    @property
    def moment_growth(self) -> float:
        """M_G in `E |g|^2 <= M + M_G |grad F|^2`."""
        return self.noise_growth + self.amplification**2

    @property
    def is_guaranteed(self) -> bool:
        return not self.estimates


def variance_factor(batch_size: int, out_of: int | None = None) -> float:
    """The variance of a batch's mean, as a share of one sample's."""
    if out_of is None:
        return 1 / integer("batch_size", batch_size)
    integer("batch_size", batch_size, most=integer("out_of", out_of, least=2))
    return (out_of - batch_size) / (batch_size * (out_of - 1))


def textbook_parts(method: SGD) -> tuple[float | Schedule, int, Any]:
    """The step, batch size and preconditioner of a method that the analysis covers."""
    if not isinstance(method, SGD):
        raise TypeError(f"the analysis is of SGD(...), not of {method!r}")
    if method.step is None:
        raise ValueError("the analysis needs a given step: SGD() without one is not the textbook update")
    if method.sampling != "replacement":
        raise ValueError(
            "the analysis needs independent samples, which reshuffled epochs are not: "
            'use SGD(..., sampling="replacement")'
        )
    if method.momentum:
        raise ValueError("the analysis needs momentum = 0")
    if method.average not in ("auto", False):
        raise ValueError("the analysis is of the last iterate, so it needs average=False")
    if callable(method.batch_size):
        raise ValueError("the analysis needs a fixed batch_size")
    preconditioner = None if is_named(method.preconditioner, "auto") else method.preconditioner
    return method.step, method.batch_size, preconditioner


def update_counts(updates: Any, least: int = 0) -> Array:
    """One count or an array of them, in the shape given."""
    counts = numeric_array("updates", updates).astype(float)
    flat = counts.reshape(-1)
    is_bad = ~((flat >= least) & (flat < math.inf) & (flat == flat.round()))
    refuse_rows("updates", flat, is_bad, f"whole numbers from {least} up", "entry")
    return counts
