"""Schedules map an array of update counts k = 1, 2, ... to step sizes or batch sizes.

A number, or any function that does the same, is accepted in place of these.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._validation import Array, integer, number

__all__ = ["Constant", "Cosine", "Diminishing", "Geometric", "Polynomial", "Schedule", "StepDecay"]

type Schedule = Callable[[Any], ArrayLike]


@dataclass(frozen=True)
class Constant:
    """`value` at every update."""

    value: float

    def __post_init__(self) -> None:
        number("value", self.value, strict=True)

    def __call__(self, k: ArrayLike) -> Array:
        return np.full(np.shape(k), float(self.value))


@dataclass(frozen=True)
class Diminishing:
    """beta / (gamma + k)."""

    beta: float
    gamma: float = 0.0

    def __post_init__(self) -> None:
        number("beta", self.beta, strict=True)
        number("gamma", self.gamma)

    def __call__(self, k: ArrayLike) -> Array:
        return self.beta / (self.gamma + np.asarray(k, np.float64))


@dataclass(frozen=True)
class Polynomial:
    """initial / (1 + (k - 1) / scale) ** power."""

    initial: float
    power: float = 0.5
    scale: float = 1.0

    def __post_init__(self) -> None:
        number("initial", self.initial, strict=True)
        number("power", self.power, least=-np.inf)
        number("scale", self.scale, strict=True)

    def __call__(self, k: ArrayLike) -> Array:
        return self.initial * (np.add(k, self.scale - 1.0) / self.scale) ** -self.power


@dataclass(frozen=True)
class StepDecay:
    """`initial`, multiplied by `factor` after `every` updates, and again after as many more."""

    initial: float
    factor: float = 0.5
    every: int = 1000

    def __post_init__(self) -> None:
        number("initial", self.initial, strict=True)
        number("factor", self.factor, strict=True)
        integer("every", self.every)

    def __call__(self, k: ArrayLike) -> Array:
        return self.initial * float(self.factor) ** ((np.asarray(k, np.float64) - 1) // self.every)


@dataclass(frozen=True)
class Cosine:
    """Half a cosine wave from `initial` down to `final` over `length` updates, and `final` after that."""

    initial: float
    length: int
    final: float = 0.0

    def __post_init__(self) -> None:
        number("initial", self.initial, strict=True)
        integer("length", self.length)
        number("final", self.final)

    def __call__(self, k: ArrayLike) -> Array:
        angle = np.pi * np.minimum((np.asarray(k, np.float64) - 1) / self.length, 1)
        return self.final + (self.initial - self.final) * (1 + np.cos(angle)) / 2


@dataclass(frozen=True)
class Geometric:
    """initial * ratio ** (k - 1). A ratio above 1 suits growing batches."""

    initial: float
    ratio: float

    def __post_init__(self) -> None:
        number("initial", self.initial, strict=True)
        number("ratio", self.ratio, strict=True)

    def __call__(self, k: ArrayLike) -> Array:
        return self.initial * float(self.ratio) ** (np.asarray(k, np.float64) - 1)


def tabulate(name: str, schedule: float | Schedule, done: int, count: int, most: float = np.inf) -> Array:
    """The schedule's values, capped at `most`, for the `count` updates that follow `done`."""
    if not callable(schedule):
        return np.full(count, min(float(schedule), most))
    with np.errstate(over="ignore"):
        values = np.asarray(schedule(np.arange(done + 1, done + count + 1)), np.float64)
    if most < np.inf:
        values = np.minimum(values, most)
    if values.shape not in ((), (count,)):
        raise ValueError(f"the {name} schedule must return one number for each k, not shape {values.shape}")
    values = np.full(count, values) if values.ndim == 0 else values
    if not (values.min() >= 0 and values.max() < np.inf):
        bad = int(np.argmax(~((values >= 0) & (values < np.inf))))
        raise ValueError(
            f"{name} must be finite and nonnegative, but is {values[bad]:g} at update {done + bad + 1}"
        )
    return values
