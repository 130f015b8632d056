"""Methods that take exact gradients and use curvature."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from .._native import core
from .._validation import Array, integer, number
from ..losses import squared
from ..problems import LinearModel
from ..problems.base import Problem, Trait
from ..problems.costs import best_preconditioner
from ..runs import Run, Settings
from ..runs.batch import BatchRun, RefinementRun, SecondOrderRun, StationaryRun
from ..runs.monitored import UnconfirmedRun
from .base import Method
from .preconditioners import (
    FACTORS,
    check_preconditioner,
    is_named,
    preconditioner_needs,
    refreshed_preconditioner,
    strongest_preconditioner,
)

_SMOOTH = Trait.GRADIENT, Trait.SMOOTH, Trait.NO_L1


@dataclass(frozen=True)
class Newton(Method):
    """x <- x - t inverse(H) g, with the exact Hessian H and t from a line search.

    A singular Hessian is damped, and one too ill-conditioned for Cholesky is factored by QR. Unpenalised
    least squares is refined in twice the working precision, unless `tol` is given.
    """

    needs = (*_SMOOTH, Trait.SMALL)

    def _run(self, problem: Problem, settings: Settings) -> Run:
        if wants_every_digit(problem, settings):
            return Refinement()._run(problem, settings)
        objective = problem._objective(settings)
        run_type = BatchRun if problem._is_convex else StationaryRun
        return run_type(problem, self, settings, objective, core.Newton(objective, problem._start(settings)))


@dataclass(frozen=True)
class Refinement(Method):
    """What `Newton` does for every digit, from a `factor` of the Hessian if one is at hand."""

    factor: Any = None
    needs = Newton.needs

    def _run(self, problem: Problem, settings: Settings) -> Run:
        objective = problem._objective(settings)
        solver = core.IterativeRefinement(objective, problem._start(settings), self.factor)
        return RefinementRun(problem, Newton(), settings, objective, solver)


def is_least_squares(problem: Problem) -> bool:
    return isinstance(problem, LinearModel) and problem.loss == squared and problem._is_unpenalised


def wants_every_digit(problem: Problem, settings: Settings) -> bool:
    return is_least_squares(problem) and settings.tol is None


@dataclass(frozen=True)
class _Preconditioned(Method):
    preconditioner: Any = "auto"
    needs = _SMOOTH

    def __post_init__(self) -> None:
        check_preconditioner(self.preconditioner)

    @abstractmethod
    def _solver(self, objective: Any, start: Array, preconditioning: Any) -> Any: ...

    def _best_preconditioner(self, problem: Problem) -> str | None:
        return best_preconditioner(problem) if isinstance(problem, LinearModel) else None

    def _needs(self) -> tuple[Trait, ...]:
        return self.needs + preconditioner_needs(self.preconditioner)

    def _resolved(self, problem: Problem) -> Self:
        if is_named(self.preconditioner, "auto"):
            return replace(self, preconditioner=self._best_preconditioner(problem))
        return self

    def _solver_from(self, objective: Any, start: Array) -> Any:
        return self._solver(objective, start, refreshed_preconditioner(self.preconditioner, len(start)))

    def _run(self, problem: Problem, settings: Settings, objective: Any = None) -> Run:
        objective = objective or problem._objective(settings)
        method = self._resolved(problem)
        solver = method._solver_from(objective, problem._start(settings))
        return method._run_type(problem)(problem, method, settings, objective, solver)

    def _run_type(self, problem: Problem) -> Callable[..., Run]:
        if not problem._is_convex:
            return StationaryRun
        if not isinstance(problem, LinearModel) or is_named(self.preconditioner, *FACTORS):
            return BatchRun
        # A diagonal limits the gap through the penalty; without one, a better method should judge.
        if is_named(self.preconditioner, "diagonal", "rows") and (
            problem._is_ridge or best_preconditioner(problem) == "diagonal"
        ):
            return BatchRun
        return UnconfirmedRun


@dataclass(frozen=True)
class LBFGS(_Preconditioned):
    """Limited-memory BFGS, whose initial matrix is a preconditioner that is rebuilt as the curvature changes.

    Args:
        preconditioner: "sampled" (a Cholesky factor of the Hessian on rows drawn by leverage), "cholesky"
            (on all rows), "kernel" (the same through an n x n matrix, for wide data), "rows" (exact for the
            heaviest rows, and diagonal for the rest), "diagonal", None, or a positive definite matrix that
            approximates the inverse Hessian. "auto" is the cheaper of "sampled" and "kernel" where one is
            affordable, and "diagonal" otherwise.
        memory: How many steps to remember.
    """

    memory: int = 10
    _default_iterations = 10_000

    def __post_init__(self) -> None:
        super().__post_init__()
        integer("memory", self.memory)

    def _solver(self, objective: Any, start: Array, preconditioning: Any) -> Any:
        # Trials along a linear model's line cost next to nothing, so its search can be stricter.
        line_accuracy = 0.5 if isinstance(objective, core.LinearObjective) else 0.9
        return core.LBFGS(objective, start, preconditioning, self.memory, line_accuracy)


@dataclass(frozen=True)
class _ByProducts(_Preconditioned):
    hessian_fraction: float = 1.0
    max_cg: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        integer("max_cg", self.max_cg)
        if number("hessian_fraction", self.hessian_fraction, strict=True) > 1:
            raise ValueError(f"hessian_fraction must be at most 1, not {self.hessian_fraction:g}")

    def _best_preconditioner(self, problem: Problem) -> str | None:
        # A function's diagonal costs whole passes, which is what sampling is meant to save.
        is_affordable = isinstance(problem, LinearModel) or self.hessian_fraction == 1
        return strongest_preconditioner(problem) if is_affordable else None


@dataclass(frozen=True)
class NewtonCG(_ByProducts):
    """Newton steps found by conjugate gradients, from products with the Hessian.

    Args:
        preconditioner: As for `LBFGS`.
        hessian_fraction: The share of the rows that each iteration draws for its products.
        max_cg: The most products in one iteration.
    """

    def _solver(self, objective: Any, start: Array, preconditioning: Any) -> Any:
        return core.NewtonCG(objective, start, preconditioning, self.hessian_fraction, self.max_cg)


@dataclass(frozen=True)
class _Regularised(_ByProducts):
    _default_iterations = 10_000

    def _solver(self, objective: Any, start: Array, preconditioning: Any) -> Any:
        is_cubic = isinstance(self, CubicNewton)
        return core.RegularisedNewton(
            objective, start, preconditioning, is_cubic, self.hessian_fraction, self.max_cg
        )

    def _run_type(self, problem: Problem) -> Callable[..., Run]:
        return UnconfirmedRun if problem._is_convex else SecondOrderRun


@dataclass(frozen=True)
class TrustRegion(_Regularised):
    """x <- x + p, where p minimises g . p + p' H p / 2 within a radius that adapts. It leaves saddles.

    The arguments are those of `NewtonCG`. The preconditioner also gives the region its shape.
    """


@dataclass(frozen=True)
class CubicNewton(_Regularised):
    """x <- x + p, where p minimises g . p + p' H p / 2 + s |p|^3 / 3 and s adapts. See `TrustRegion`."""


@dataclass(frozen=True)
class ProxNewton(Method):
    """Newton's method for l1 and elastic-net penalties, on a working set of features. Its zeros are exact."""

    needs = (Trait.GLM, Trait.SMOOTH)

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        objective = problem._objective(settings)
        solver = core.ProxNewton(objective, problem._start(settings), problem._is_positive)
        return BatchRun(problem, self, settings, objective, solver)
