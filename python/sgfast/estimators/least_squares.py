"""Least squares: plain, ridge, lasso and elastic net."""

import time
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from .. import losses
from .._validation import Array, choice, finite_array, number, numeric_array
from .._variant import variant
from ..methods import Method
from ..methods.curvature import Refinement
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.base import Trait
from ..result import Result
from ..runs import DEFAULT_TOL
from ._base import AMPLE_ITERATIONS, mixed_penalty, parameters
from ._centred import EQUAL_FITS, Sibling
from ._kinds import Regressor
from ._minimum_norm import shortest_solutions
from ._normal_equations import results_within, solve_by_descent, solve_ridge
from ._reading import Data
from ._shortest import Shortest


@parameters
class SquaredRegressor(Regressor):
    positive: bool = False  # Always fitted by `ProxNewton`, whatever the solver.
    copy_X: bool = True  # Accepted from existing calls: X is never changed.

    def _loss(self) -> losses.Loss:
        return losses.squared

    def _constrained(self, model: LinearModel) -> LinearModel:
        choice("positive", self.positive, (True, False))
        return model._as_positive() if self.positive else model

    @property
    def _method(self) -> Method | None:
        return None if self.positive else super()._method


class _SeveralTargets(SquaredRegressor):
    """Each column of a two-dimensional y is fitted apart."""

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        y = numeric_array("y", y)
        return finite_array("y", y, (rows, y.shape[1]) if y.ndim == 2 and y.size else (rows,))

    def _models(self, data: Data) -> list[LinearModel]:
        if data.y.ndim == 1:
            return super()._models(data)
        if data.offset is not None or is_dask(data.X):
            return [self._model(data, data.y[:, k], data.weights, k) for k in range(data.y.shape[1])]
        first = self._model(data, data.y[:, 0], data.weights)
        return Sibling.each_of(first, data.y if first._rows is None else data.y[first._rows])

    def _strengths(self, count: int) -> Array:
        """Each target's share of the strongest penalty."""
        return np.ones(count)

    def _direct_tol(self) -> float:
        """What a solution from the products of X must meet, or 0 if the parameters call for a solver."""
        if self._method or self.max_iter == 0 or self.max_time is not None:
            return 0.0
        return DEFAULT_TOL if self.tol is None else min(number("tol", self.tol), DEFAULT_TOL)

    def _solve_each(self, models: list[LinearModel], starts: list[Array | None]) -> list[Result]:
        found = self._solve_together(models) or [None] * len(models)
        left = [k for k, result in enumerate(found) if result is None]
        rest = iter(super()._solve_each([models[k] for k in left], [starts[k] for k in left]) if left else ())
        return [next(rest) if result is None else result for result in found]

    def _solve_together(self, models: list[LinearModel]) -> Sequence[Result | None] | None:
        """From the products of X with itself. None stands for a target that needs a solver, or for all."""
        tol, strengths = self._direct_tol(), self._strengths(len(models))
        if not (tol > 0 and models[0]._has(Trait.LINEAR)):
            return None
        models = [self._constrained(models[0]), *models[1:]]
        if not models[0]._has_l1:
            model = models[strengths.argmax()]
            is_shared_or_wide = len(models) > 1 or model.n_features >= 2 * model.n_samples
            if model._is_unpenalised and is_shared_or_wide and not model._matrix.is_sparse:
                return self._solve_unpenalised(models)[0]
            if (results := solve_ridge(models, tol, strengths)) or strengths.min() == 1:
                return results
        is_limited = self.max_iter is not None and self.max_iter < AMPLE_ITERATIONS
        return None if is_limited else solve_by_descent(models, tol, strengths)

    def _solve_unpenalised(self, models: list[LinearModel]) -> tuple[list[Result], Shortest]:
        start, shortest = time.perf_counter(), shortest_solutions(models)
        if results := results_within(self._direct_tol(), shortest.fits, start):
            return results, shortest
        solver = self
        if self.tol is None and shortest.is_settled:
            solver = variant(self, tol=DEFAULT_TOL)
        elif self.tol is None and self._method is None and shortest.factor is not None:
            solver = variant(self, solver=Refinement(shortest.factor))
            models = [model._compressed() for model in models]
        results = super(_SeveralTargets, solver)._solve_each(models, list(shortest.points))
        # Rounding lets a solver wander among equal solutions.
        return [
            replace(result, x=x)
            if shortest.rank != model.n_features and model.value(x) <= result.fun * (1 + EQUAL_FITS)
            else result
            for model, x, result in zip(models, shortest.points, results, strict=True)
        ], shortest

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = 0.0 if not self.fit_intercept else intercept[0] if data.y.ndim == 1 else intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@parameters
class LinearRegression(_SeveralTargets):
    """Least squares, to every attainable digit. Of several solutions, it returns the shortest.

    Several targets on well-conditioned columns are solved together, as accurately as by an SVD.
    """

    n_jobs: int | None = None  # Accepted from existing calls, and without effect.

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        return 0.0, 0.0

    def _solve_each(self, models: list[LinearModel], starts: list[Array | None]) -> list[Result]:
        if self.positive or not models[0]._has(Trait.LINEAR):
            return super()._solve_each(models, starts)
        results, shortest = self._solve_unpenalised(models)
        if shortest.rank is not None:
            self.rank_ = shortest.rank
        if shortest.singular_values is not None:
            self.singular_ = shortest.singular_values
        return results

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        super()._set_coefficients(coef, intercept, data)
        self.coef_ = coef[0] if data.y.ndim == 1 else coef


@parameters
class Ridge(_SeveralTargets):
    """Minimise sum_i s_i (y_i - prediction_i)^2 + alpha |w|^2. `alpha` may differ for each target."""

    alpha: Any = field(default=1.0, kw_only=False)

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        """For the largest alpha, of which `_models` gives each target its share."""
        return max(number("alpha", alpha) for alpha in np.ravel(self.alpha)) / total_weight, 0.0

    def _strengths(self, count: int) -> Array:
        alphas = np.ravel(self.alpha)
        if len(alphas) not in (1, count):
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {count} targets")
        return alphas / alphas.max() if len(alphas) > 1 and alphas.any() else np.ones(count)

    def _models(self, data: Data) -> list[LinearModel]:
        models = super()._models(data)
        return [
            model if share == 1 else model._with_penalty(model.l2 * share, 0.0)
            for model, share in zip(models, self._strengths(len(models)).tolist(), strict=True)
        ]

    def _reported_iterations(self, counts: list[int]) -> Any:
        return np.array(counts, np.int32)


@parameters
class SparseRegressor(SquaredRegressor):
    # Accepted from existing calls, and without effect.
    precompute: Any = False
    selection: str = "cyclic"

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_array(np.atleast_2d(self.coef_))

    def _store(self, data: Data, results: list[Result]) -> None:
        super()._store(data, results)
        gaps = np.array([result.gap * result.fun for result in results])
        self.dual_gap_ = gaps[0] if len(results) == 1 else gaps

    def _reported_iterations(self, counts: list[int]) -> Any:
        return counts[0] if len(counts) == 1 else counts


@parameters
class _FixedSparseRegressor(SparseRegressor, _SeveralTargets):
    alpha: float = field(default=1.0, kw_only=False)

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        return mixed_penalty(number("alpha", self.alpha), self.l1_ratio)


@parameters
class ElasticNet(_FixedSparseRegressor):
    """Minimise half the mean squared residual + alpha ((1 - l1_ratio) |w|^2 / 2 + l1_ratio |w|_1)."""

    l1_ratio: float = 0.5


class Lasso(_FixedSparseRegressor):
    """Minimise half the mean squared residual + alpha |w|_1."""

    l1_ratio: ClassVar[float] = 1.0
