"""The things that can be minimised."""

from .base import Problem
from .functions import Expectation, FiniteSum, Function
from .gradient_check import check_gradient
from .least_squares import LeastSquares
from .linear import LinearModel

__all__ = ["Expectation", "FiniteSum", "Function", "LeastSquares", "LinearModel", "Problem", "check_gradient"]
