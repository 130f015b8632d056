"""Nonlinear least squares on the user's own residuals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native import core
from .._threads import using_threads
from .._validation import SMALLEST, Array, check_callable, finite_array, in_place, numeric_array, refuse_rows
from .base import Trait
from .functions import Evaluation, FunctionProblem, Rows
lazy from ..methods import LevenbergMarquardt
lazy from ..runs import Run, Settings

_MOST_PARAMETERS = 5000
_MOST_ENTRIES = 10**9  # Of the Jacobian.


class LeastSquares(FunctionProblem):
    """Half the sum of the squares of `residuals(x)`.

    Args:
        residuals: Maps the parameters, a float64 vector, to a vector of residuals. It may return NaN outside
            its domain, and is never called outside the bounds.
        jac: Maps them to the Jacobian, with a row for each residual. By default, differences are taken.
        bounds: `(lower, upper)`, each a number or one for each parameter; None or infinity is no bound.
            Equal bounds fix a parameter. A `scipy.optimize.Bounds` is accepted too.

    Example:
        >>> t = np.linspace(0, 4, 20)
        >>> problem = LeastSquares(lambda p: p[0] * np.exp(-p[1] * t) - 2 * np.exp(-0.7 * t))
        >>> minimize(problem, x0=[1, 1]).x
        array([2. , 0.7])
    """

    _traits = Trait.GRADIENT, Trait.RESIDUALS

    def __init__(
        self,
        residuals: Callable[[Array], Any],
        *,
        jac: Callable[[Array], Any] | None = None,
        bounds: Any = None,
    ) -> None:
        check_callable("residuals", residuals)
        check_callable("jac", jac, optional=True)
        self.residuals, self.jac = residuals, jac
        self.bounds = _checked_bounds(bounds)

    def value(self, x: Any) -> float:
        """Half the sum of squares at `x`."""
        x = self._checked_point("x", x)
        return self._compiled(len(x))[0].fit(x).value

    def covariance(self, x: Any) -> Array:
        """The covariance of the estimate `x`: inverse(J' J) RSS / (n - p). A fixed parameter is not in p."""
        x = self._checked_point("x", x)
        residuals, _ = self._compiled(len(x))
        fit = checked_fit(residuals, "x", x)
        count, varying = len(fit.residuals), np.count_nonzero(np.less(*self._box(len(x))))
        if count <= varying:
            raise ValueError(f"a covariance needs more residuals than parameters, not {count} for {varying}")
        with using_threads(), np.errstate(all="ignore"):
            spread, undetermined = residuals.spread(fit)
        if undetermined:
            raise ValueError(f"there is no covariance: the residuals do not determine {named(undetermined)}")
        return (spread + spread.T) / (2 * (count - varying))

    def _checked_point(self, name: str, x: Any) -> Array:
        x = super()._checked_point(name, x)
        if any(side.size not in (1, len(x)) for side in self.bounds):
            raise ValueError(
                f"bounds are given for {self.bounds[0].size} parameters, but {name} has {len(x)}"
            )
        refuse_rows(name, x, (x < self.bounds[0]) | (x > self.bounds[1]), "within the bounds", "entry")
        return x

    def _box(self, size: int) -> tuple[Array, Array]:
        return np.full(size, self.bounds[0]), np.full(size, self.bounds[1])

    def _compiled(self, size: int) -> tuple[Any, _CheckedCalls]:
        calls = _CheckedCalls(self.residuals, self.jac)
        jacobian = None if self.jac is None else calls.jacobian
        return core.Residuals(calls.residuals, jacobian, *self._box(size)), calls

    def _evaluate(self, x: Array, rows: Rows | None) -> Evaluation:
        residuals, _ = self._compiled(len(x))
        with np.errstate(all="ignore"):
            fit = residuals.fit(x)
            return fit.value, residuals.gradient(fit) if fit.value < math.inf else np.full(len(x), math.nan)

    def _hessian(self, x: Array, rows: Rows | None) -> Array:
        """Gauss-Newton's J' J: differences of differences would be too rough."""
        residuals, _ = self._compiled(len(x))
        with np.errstate(all="ignore"):
            return residuals.gauss_newton_matrix(residuals.fit(x))

    def _run_of(self, method: Any, settings: Settings) -> Run:
        if np.isfinite(self.bounds).any() and Trait.RESIDUALS not in method.needs:
            raise ValueError(
                f"{type(method).__name__} cannot keep to bounds. "
                "Use LevenbergMarquardt(), or leave the method out."
            )
        return super()._run_of(method, settings)

    def _automatic_run(self, settings: Settings) -> Run:
        return LevenbergMarquardt()._run(self, settings)


class _CheckedCalls:
    """The user's functions as the core needs them, and a count of their calls."""

    def __init__(self, residuals: Callable[[Array], Any], jac: Any) -> None:
        self._residuals, self._jac = residuals, jac
        self._length: int | None = None
        self.count = 0

    def residuals(self, x: Array) -> Array:
        self.count += 1
        values = self._residuals(x)
        if type(values) is np.ndarray and values.shape == (self._length,) and values.dtype == np.float64:
            return values if values.flags.carray else values.copy()
        if values is None:
            raise TypeError("residuals must return a vector, not None")
        values = numeric_array("what residuals returns", values)
        if values.size == 0 or values.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"residuals must return a vector of numbers, not an array of shape {values.shape}"
            )
        if self._length not in (None, values.size):
            raise ValueError(f"residuals returned {self._length} values at first, but now {values.size}")
        if len(x) > _MOST_PARAMETERS or len(x) * values.size > _MOST_ENTRIES:
            raise ValueError(
                f"a Jacobian of {values.size:,} x {len(x):,} is past the limit of {_MOST_PARAMETERS:,} "
                f"parameters or {_MOST_ENTRIES:,} entries; give the value and gradient to Function instead"
            )
        self._length = values.size
        return in_place(values, np.float64).reshape(-1)

    def jacobian(self, x: Array) -> Array:
        self.count += 1
        shape = self._length or 0, len(x)
        matrix = self._jac(x)
        matrix = numeric_array("what jac returns", matrix.toarray() if hasattr(matrix, "toarray") else matrix)
        if matrix.ndim < 2 and 1 in shape and matrix.size == math.prod(shape):
            matrix = matrix.reshape(shape)
        if matrix.shape != shape:
            raise ValueError(f"jac must return shape {shape}, a row for each residual, not {matrix.shape}")
        return np.require(matrix, np.float64, ["ALIGNED"])


def checked_fit(residuals: Any, name: str, x: Array) -> Any:
    """The compiled `Fit` at a point from which work can start."""
    with np.errstate(all="ignore"):
        fit = residuals.fit(x)
    finite_array(f"the residuals at {name}", fit.residuals, None, "residual")
    if fit.value < SMALLEST**2 and fit.residuals.any():
        raise ValueError(f"the residuals at {name} are too small to be squared; multiply them by a constant")
    return fit


def named(parameters: list[int]) -> str:
    names = [f"x[{index}]" for index in sorted(parameters)]
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _checked_bounds(bounds: Any) -> tuple[Array, Array]:
    if hasattr(bounds, "lb"):
        bounds = bounds.lb, bounds.ub
    try:
        lower, upper = (None, None) if bounds is None else bounds
    except TypeError, ValueError:
        raise ValueError("bounds must be (lower, upper), each a number or one for each parameter") from None
    lower, upper = _checked_side("lower", lower, -math.inf), _checked_side("upper", upper, math.inf)
    if len(lower) != len(upper) and 1 not in (len(lower), len(upper)):
        raise ValueError(f"there are {len(lower)} lower bounds but {len(upper)} upper ones")
    lower, upper = np.broadcast_arrays(lower, upper)
    refuse_rows("each lower bound", lower, lower > upper, "at most its upper bound", "entry")
    return lower, upper


def _checked_side(name: str, side: Any, absent: float) -> Array:
    entries = np.atleast_1d(np.array(side, object))
    values = numeric_array("bounds", [absent if entry is None else entry for entry in entries])
    if values.ndim != 1:
        raise ValueError(f"the {name} bounds must be a number or a vector, not of shape {values.shape}")
    refuse_rows(
        f"each {name} bound", values, np.isnan(values) | (values == -absent), f"finite or {absent}", "entry"
    )
    return values.astype(np.float64)
