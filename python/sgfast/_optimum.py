"""The optimum from which gaps are measured."""

import warnings
from dataclasses import replace

from ._driver import minimize
from ._validation import Array
from .problems.base import Problem, Trait
from .result import ConvergenceWarning, Result


def reference_optimum(problem: Problem, x0: Array | None) -> Result:
    """A solve to nearly every digit. Its `gap` says how far it got, so falling short is no cause to warn."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = minimize(problem, x0=x0, tol=1e-13 if problem._has(Trait.SMOOTH) else None)
    # On separable classes the run stops as soon as it knows, well above the infimum.
    return replace(result, fun=0.0) if problem._lacks_optimum(result.fun, False) else result
