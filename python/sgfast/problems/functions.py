"""Objectives that the user computes."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import core
from .._validation import Array, check_callable, finite_array, integer, numeric_array
from ..result import Status
from .base import Problem, Trait
from .memory import fits_in_memory
lazy from ..methods.general import automatic_run
lazy from ..runs import Answer, Run, Settings, Verdict
lazy from ..runs.stationarity import Stationarity

type Rows = NDArray[np.intp]
type Evaluation = tuple[float, Array]

_CHUNK_ROWS = 2**17  # A function usually copies the rows that it is given.
_SURVEY_DRAWS = 1000
_TICKETS = 2**62  # The "rows" of an Expectation; see _Draws.


class FunctionProblem(Problem):
    """What the user's functions have in common. Subclasses take `rows=None` to mean every sample."""

    n_samples: int | None = 1
    _traits: tuple[Trait, ...] = (Trait.GRADIENT,)

    @abstractmethod
    def _evaluate(self, x: Array, rows: Rows | None) -> Evaluation: ...

    def _hessian(self, x: Array, rows: Rows | None) -> Array | Callable[[Array], Array] | None:
        """A matrix, a function that multiplies by one, or None for differences of gradients."""
        return None

    def value(self, x: Any) -> float:
        """The objective at `x`."""
        return self._evaluate(self._checked_point("x", x), None)[0]

    def gradient(self, x: Any) -> Array:
        """The gradient at `x`."""
        return np.array(self._evaluate(self._checked_point("x", x), None)[1], np.float64)

    def hessian(self, x: Any) -> Array:
        """The Hessian at `x` as a dense matrix, from differences of gradients if need be."""
        x = self._checked_point("x", x)
        self._check_size(x)
        objective = self._objective(Settings(x0=x))
        return objective.curvature(objective.evaluate(x), 1.0).matrix()

    def _checked_point(self, name: str, x: Any) -> Array:
        point = finite_array(name, np.atleast_1d(numeric_array(name, x)), None, "entry").copy()
        if point.size == 0:
            raise ValueError(f"{name} must have at least one entry")
        return point

    def _has(self, trait: Trait) -> bool:
        # The size is known only from x0, so `_run_of` checks it.
        return trait in (Trait.SMOOTH, Trait.NO_L1, Trait.SMALL, *self._traits)

    def _check_size(self, x: Array) -> None:
        if not fits_in_memory(len(x)):
            raise ValueError(
                f"the Hessian of {len(x)} parameters does not fit in memory. Use LBFGS() or TrustRegion()"
            )

    def _run_of(self, method: Any, settings: Settings) -> Run:
        if Trait.SMALL in method._needs():
            self._check_size(self._start(settings))
        return super()._run_of(method, settings)

    def _objective(self, settings: Settings) -> Any:
        start, samples = self._start(settings), self.n_samples or _TICKETS
        return core.FunctionObjective(
            self._evaluator(settings.seed), self._hessian, start, samples, settings.seed
        )

    def _evaluator(self, seed: int) -> Callable[[Array, Rows | None], Evaluation]:
        """What one run calls for its values and gradients."""
        return self._evaluate

    def _start(self, settings: Settings, *, textbook: bool = False) -> Array:
        if settings.x0 is None:
            raise ValueError(f"{type(self).__name__} needs a starting point: pass x0 to minimize")
        return settings.x0

    def _automatic_run(self, settings: Settings) -> Run:
        return automatic_run(self, settings)

    def _assess(self, x: Array, settings: Settings) -> Answer:
        return Stationarity(self, settings, self._objective(settings), self._start(settings)).assess(x)


class Function(FunctionProblem):
    """Minimise a smooth function of a flat vector.

    Args:
        fun: `fun(x)` returns `(value, gradient)`. A value of NaN or infinity means "not here".
        hess: `hess(x)` returns the Hessian: an array, a sparse matrix or a `LinearOperator`.
        hessp: `hessp(x, v)` returns the Hessian times v. Without either, gradients are differenced.
    """

    def __init__(
        self,
        fun: Callable[[Array], Any],
        *,
        hess: Callable[[Array], Any] | None = None,
        hessp: Callable[[Array, Array], Any] | None = None,
    ) -> None:
        check_callable("fun", fun)
        check_callable("hess", hess, optional=True)
        check_callable("hessp", hessp, optional=True)
        self.fun, self.hess, self.hessp = fun, hess, hessp

    def _evaluate(self, x: Array, rows: Rows | None) -> Evaluation:
        return _checked_evaluation(self.fun(x), x.size)

    def _hessian(self, x: Array, rows: Rows | None) -> Array | Callable[[Array], Array] | None:
        if self.hess is None:
            return _products(self.hessp, x)
        matrix = self.hess(x)
        is_operator = hasattr(matrix, "tocsr") or hasattr(matrix, "matvec")
        if not is_operator:
            matrix = np.atleast_2d(numeric_array("the result of hess", matrix)).astype(np.float64, copy=False)
        if matrix.shape != (x.size, x.size):
            raise ValueError(f"hess must return a matrix of shape {(x.size, x.size)}, not {matrix.shape}")
        return _products(lambda _, v: matrix @ v, x) if is_operator else matrix


class FiniteSum(FunctionProblem):
    """Minimise the mean of `n_samples` smooth functions: an empirical risk.

    Args:
        fun: `fun(x, rows)` returns the mean value and mean gradient over an array of row numbers, in
            which a row may repeat.
        hessp: `hessp(x, v, rows)` returns those rows' mean Hessian times v. By default gradients are
            differenced.
    """

    n_samples: int
    _traits = Trait.GRADIENT, Trait.SAMPLES, Trait.ROWS

    def __init__(
        self,
        fun: Callable[[Array, Rows], Any],
        n_samples: int,
        *,
        hessp: Callable[[Array, Array, Rows], Any] | None = None,
    ) -> None:
        check_callable("fun", fun)
        check_callable("hessp", hessp, optional=True)
        self.fun, self.hessp = fun, hessp
        self.n_samples = integer("n_samples", n_samples)

    def _evaluate(self, x: Array, rows: Rows | None) -> Evaluation:
        if rows is not None:
            return _checked_evaluation(self.fun(x, rows), x.size)
        if self.n_samples <= _CHUNK_ROWS:
            return self._evaluate(x, np.arange(self.n_samples))
        value, gradient = 0.0, np.zeros(x.size)
        for first in range(0, self.n_samples, _CHUNK_ROWS):
            chunk = np.arange(first, min(first + _CHUNK_ROWS, self.n_samples))
            chunk_value, chunk_gradient = self._evaluate(x.copy(), chunk)
            value += len(chunk) / self.n_samples * chunk_value
            gradient += len(chunk) / self.n_samples * chunk_gradient
        return value, gradient

    def _hessian(self, x: Array, rows: Rows | None) -> Callable[[Array], Array] | None:
        if (hessp := self.hessp) is None:
            return None
        batch = np.arange(self.n_samples) if rows is None else rows
        return _products(lambda x, v: hessp(x, v, batch.copy()), x)


class Expectation(FunctionProblem):
    """Minimise an expected risk, of which only samples can be had. It has no epochs and no gap.

    The values that a run reports are estimates, all from the same 1,000 draws.

    Args:
        fun: `fun(x, rng, size)` draws `size` samples from the NumPy generator `rng`, and returns their
            mean value and mean gradient.
    """

    n_samples = None
    _traits = (Trait.SAMPLES,)

    def __init__(self, fun: Callable[[Array, np.random.Generator, int], Any]) -> None:
        check_callable("fun", fun)
        self.fun = fun

    def _evaluate(self, x: Array, rows: Rows | None) -> Evaluation:
        return _Draws(self.fun, 0)(x, rows)

    def _run_of(self, method: Any, settings: Settings) -> Run:
        if settings.tol:
            raise ValueError("an Expectation has no gap to hold to tol: limit it with max_iter or max_time")
        return super()._run_of(method, settings)

    def _evaluator(self, seed: int) -> _Draws:
        return _Draws(self.fun, seed)

    def _assess(self, x: Array, settings: Settings) -> Answer:
        value = self._objective(settings).evaluate(x).value
        return Answer(Verdict(Status.LIMIT, "has no gap"), x, value, math.nan)


class _Draws:
    """One run's random numbers. Its "rows" are random tickets, and the same tickets get the same draws."""

    def __init__(self, fun: Callable[[Array, np.random.Generator, int], Any], seed: int) -> None:
        self._fun = fun
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._ticket = -1
        self._state: Any = None

    def __call__(self, x: Array, tickets: Rows | None) -> Evaluation:
        if tickets is None:
            survey = np.random.default_rng([self._seed, 1])
            return _checked_evaluation(self._fun(x, survey, _SURVEY_DRAWS), x.size)
        if tickets[0] == self._ticket:
            self._rng.bit_generator.state = self._state
        else:
            self._ticket, self._state = tickets[0], self._rng.bit_generator.state
        return _checked_evaluation(self._fun(x, self._rng, len(tickets)), x.size)


def _products(hessp: Callable[[Array, Array], Any] | None, x: Array) -> Callable[[Array], Array] | None:
    if hessp is None:
        return None
    return lambda v: _checked_vector("the Hessian's product", hessp(x.copy(), v), x.size)


def _checked_evaluation(result: Any, size: int) -> Evaluation:
    if not isinstance(result, tuple | list) or len(result) != 2:
        kind = f"{len(result)} items" if isinstance(result, tuple | list) else type(result).__name__
        raise TypeError(f"fun must return the pair (value, gradient), not {kind}")
    value, gradient = result
    if not isinstance(value, float):
        value = numeric_array("the value that fun returns", value)
        if value.size != 1:
            raise ValueError(f"the value that fun returns must be one number, not of shape {value.shape}")
        value = float(value.item())
    # Outside the domain, any placeholder will do for the gradient.
    if not value < math.inf:
        return value, np.full(size, math.nan)
    return value, _checked_vector("the gradient that fun returns", gradient, size)


def _checked_vector(name: str, data: Any, size: int) -> Array:
    if type(data) is np.ndarray and data.shape == (size,) and data.dtype.kind == "f":
        return data
    vector = numeric_array(name, data)
    if vector.shape != (size,) and not vector.size == size == 1:
        raise ValueError(f"{name} must have the shape of x, {(size,)}, not {vector.shape}")
    return vector.reshape(size).astype(np.float64)
