"""The things that can be minimised."""

from .base import Problem
from .linear import LinearModel

__all__ = ["LinearModel", "Problem"]
