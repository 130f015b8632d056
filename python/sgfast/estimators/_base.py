"""What the estimators share: their parameters, calling the solver, and predicting."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, Self, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import inference
from .._driver import solve, warn
from .._limits import Limits
from .._matrix import Matrix, checked_matrix
from .._strided import Strided
from .._threads import using_threads
from .._validation import Array, choice, finite_array, integer, number
from .._watcher import Watcher
from ..automatic import is_quicker_cold
from ..losses import Loss
from ..methods import Method
from ..pieces.dask_input import is_dask
from ..problems import LinearModel
from ..problems.narrowing import Narrowing
from ..problems.row_space import with_row_space
from ..result import ConvergenceWarning, Result, Status
from ..runs import Settings
from . import _lazy
from ._frames import frame_library
from ._reading import Data, DataReader
from ._side_by_side import Stop, are_better_apart, side_by_side

# All of scikit-learn's solvers seek the same optimum, so each name stands for the automatic choice.
_SOLVER_NAMES = (
    *(None, "auto", "cholesky", "lbfgs", "liblinear", "lsqr", "newton-cd", "newton-cd-gram", "newton-cg"),
    *("newton-cholesky", "sag", "saga", "sparse_cg", "svd"),
)
AMPLE_ITERATIONS = 1000  # A smaller `max_iter` may be meant to advance a warm start by steps.


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def parameters[T](cls: type[T]) -> type[T]:
    """Write the `__init__` that scikit-learn expects, from the annotations of a class and its bases."""
    return dataclass(repr=False, eq=False, kw_only=True)(cls)


class IterationLimitWarning(ConvergenceWarning, exceptions.ConvergenceWarning):
    """`max_iter` cut a fit short. A filter for either library's `ConvergenceWarning` applies."""


@parameters
class LinearEstimator(DataReader):
    """A subclass states its loss and its penalty."""

    fit_intercept: bool = True
    penalty_factor: Any = None
    solver: str | Method | None = "auto"
    tol: float | None = None
    max_iter: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    random_state: Any = None
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model. `offset` is added to each row's linear prediction, here and in `predict`."""
        with using_threads():
            self._check_parameters()
            data = self._read(X, y, sample_weight, offset)
            models = self._models(data)
            starts: list[Any] = self._starts(models) if self.warm_start else [None] * len(models)
            narrowing = Narrowing.if_worthwhile(models[0], self._method, starts)
            results = self._solve_each(
                list(map(narrowing.model, models)), list(map(narrowing.narrow, starts))
            )
            self._store(data, list(map(narrowing.widened, results)))
        return self

    def coef_table(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        robust: bool = False,
        level: float = 0.95,
        weights: str = "frequency",
    ) -> Any:
        """A pandas frame of the named coefficients, with their standard errors, tests and intervals.

        The estimator keeps no data, so pass what `fit` was given. See `sgfast.inference` for the options.
        """
        check_is_fitted(self)
        if not isinstance(self.result_, Result):
            raise ValueError("coef_table describes one model, not one for each class or target")
        with using_threads():
            (model,) = self._models(self._read(X, y, sample_weight, offset, reset=False))
        x = self.result_.x
        if not abs(
            model.value(x) - self.result_.fun
        ) <= 1e-7 * self.result_.fun + 100 * model._rounding_level(x):
            raise ValueError("coef_table needs the X, y, sample_weight, offset and parameters that fit had")
        table = inference.coef_table(model, x, self.coef_names_, robust=robust, level=level, weights=weights)
        return table if model.n_outputs == 1 else table.rename(dict(enumerate(self.classes_)), level="class")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What a subclass provides.

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _models(self, data: Data) -> list[LinearModel]:
        """One model, or one for each class or target."""
        raise NotImplementedError

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        """Store them in scikit-learn's shapes. Both come with a first axis of outputs."""
        raise NotImplementedError

    # Fitting.

    def _check_parameters(self) -> None:
        choice("fit_intercept", self.fit_intercept, (True, False))
        if not isinstance(self.solver, Method):
            choice("solver", self.solver, _SOLVER_NAMES)
        if self.max_iter is not None:
            integer("max_iter", self.max_iter, least=0)
        self._penalty(1.0)

    def _model(
        self, data: Data, y: Array, weights: Any, output: int | None = None, loss: Loss | None = None
    ) -> LinearModel:
        """The model of one `output` among several that are fitted apart, or of them all."""
        offset = data.offset
        if output is not None and offset is not None and offset.ndim == 2:
            outputs = len(self.classes_) if data.y.ndim == 1 else data.y.shape[1]
            if offset.shape[1] != outputs:
                raise ValueError(f"offset must have shape (rows, {outputs}), not {offset.shape}")
            offset = offset[:, output]
        build = partial(
            LinearModel, data.X, y, loss=loss or self._loss(), intercept=self.fit_intercept, offset=offset
        )
        factors = self._feature_factors()
        if weights is None and isinstance(data.X, Matrix):
            l2, l1 = self._penalty(data.X.shape[0])
            return build(l2=l2 * factors, l1=l1 * factors)
        model = build(sample_weight=weights)
        l2, l1 = self._penalty(model._total_weight)
        model._set_penalty(l2 * factors, l1 * factors)
        return model

    def _fitting_weights(self, data: Data) -> Any:
        return data.weights

    def _starts(self, models: list[LinearModel], features: Any = None) -> list[Array | None]:
        if not self.__sklearn_is_fitted__():
            return [None] * len(models)
        table = self._table(self.fit_intercept, features)
        ends = list(accumulate(model.n_outputs for model in models))
        if table.shape != (models[0].n_features + self.fit_intercept, ends[-1]):
            shape = self._coef_shape
            self._forget()
            raise ValueError(
                f"cannot start from coefficients of shape {shape}: the data has {models[0].n_features} "
                f"features and {ends[-1]} outputs"
            )
        return [table[:, begin:end].flatten() for begin, end in pairwise([0, *ends])]

    def _coefficients(self, features: Any) -> tuple[Array, Any]:
        """A row for each output, on some increasing `features` or on all, and the intercepts."""
        coef = np.atleast_2d(self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_)
        return coef if features is None else coef[:, features], self.intercept_

    def _table(self, intercept: bool = True, features: Any = None) -> Array:
        """A column of parameters for each output, for some `features` or for all."""
        coef, intercepts = self._coefficients(features)
        table = np.empty((coef.shape[1] + intercept, len(coef)))
        table[: coef.shape[1]], table[coef.shape[1] :] = coef.T, intercepts
        return table

    @property
    def _method(self) -> Method | None:
        return self.solver if isinstance(self.solver, Method) else None

    @property
    def _iteration_limit(self) -> int | None:
        return self.max_iter

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return integer("random_state", self.random_state or 0, least=0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _constrained(self, model: LinearModel) -> LinearModel:
        return model

    def _solve_each(self, models: list[LinearModel], starts: list[Array | None]) -> list[Result]:
        if self._method is None:
            tol = None if self.tol is None else number("tol", self.tol)
            models = with_row_space(models, len(models), tol)
        pairs = zip(models, starts, strict=True)
        if self._method is not None or self.verbose or not are_better_apart(models):
            return [self._solve(*pair) for pair in pairs]
        return side_by_side([partial(self._solve, *pair, self._seed()) for pair in pairs])

    def _solve(
        self, model: LinearModel, x0: Array | None, seed: int | None = None, stop: Stop | None = None
    ) -> Result:
        model, limit = self._constrained(model), self._iteration_limit

        def is_over(updates: int, passes: float) -> bool:
            has_run_out = limit is not None and _iterations(updates, passes) >= limit
            return has_run_out or (stop is not None and stop())

        limits = Limits.checked(model, None if limit is None else limit and 2**62, None, self.max_time)
        settings = Settings.checked(model, x0, self.tol, self._seed() if seed is None else seed)
        runs_to_end = self.max_time is None and (limit is None or limit >= AMPLE_ITERATIONS)
        if runs_to_end and self._method is None and is_quicker_cold(model, settings):
            settings = replace(settings, x0=None)
        is_watched = limit is not None or stop is not None
        watcher = Watcher(progress=bool(self.verbose), is_over=is_over if is_watched else None)
        result = solve(model, self._method, settings, limits, watcher)
        if result.status is not Status.STOPPED or limit is None or iterations(result) < limit:
            return result
        message = f"reached max_iter={limit} with a relative gap of {result.gap:.1e}"
        warn(f"{type(self).__name__} {message}", IterationLimitWarning)
        return replace(result, status=Status.LIMIT, message=message)

    def _store(self, data: Data, results: list[Result]) -> None:
        self._set_parameters(data, [result.x for result in results])
        self.result_ = results[0] if len(results) == 1 else results
        self.n_iter_ = self._reported_iterations(list(map(iterations, results)))

    def _reported_iterations(self, counts: list[int]) -> Any:
        """`n_iter_` in scikit-learn's shape, from each model's."""
        return max(counts)

    def _set_parameters(self, data: Data, points: list[Array]) -> None:
        """From the flat vector of each model. One with several outputs comes alone."""
        features = data.X.shape[1]
        entries = len(points[0]) // (features + self.fit_intercept) * features
        if entries > features:
            (point,) = points
            coef = Strided(point[:entries].reshape(features, -1).T).in_row_order()[0]
        else:
            coef = np.array([x[:entries] for x in points])
        intercept = (
            np.concatenate([x[entries:] for x in points]) if self.fit_intercept else np.zeros(len(coef))
        )
        self._set_coefficients(coef, intercept, data)

    # Predicting.

    def _scores(self, X: Any, offset: Any) -> Array:
        """The linear predictions, shaped (rows, outputs). They are lazy for Dask input."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        offset, shape = self._checked_offset(offset), self._coef_shape
        with using_threads():
            features = self._features(X, is_operand=True)
            if features.shape[1] != shape[-1]:
                raise ValueError(f"X has {features.shape[1]} features, but coef_ has {shape[-1]}")
            if is_dask(features):
                return _lazy.scores(features, self._table(), offset)
            # A few sparse rows need few of the coefficients.
            is_csr = isinstance(features, Matrix) and features.is_sparse
            is_few = is_csr and 0 < features.values.size < (math.prod(shape) - 20_000) / 5
            narrow, stored = features.narrowed() if is_few else (features, None)
            table = self._table(features=stored)
            scores = narrow.times(table)
            # A bad entry shows in its row's scores, which saves a pass, unless the product was skipped.
            if not (np.isfinite(scores).all() and table[:-1].any()):
                if frame_library(X):  # Only the frame can name the column.
                    self._features(X)
                else:
                    checked_matrix(features)
        if offset is not None:
            shape = scores.shape if offset.shape == scores.shape else scores.shape[:1]
            scores += finite_array("offset", offset, shape).reshape(len(scores), -1)
        return scores

    def _measure(self, metric: Callable[..., Any], X: Any, y: Any, weights: Any, offset: Any) -> float:
        columns = y, self.predict(X, offset=offset), weights
        y, predictions, weights = map(_lazy.gathered, columns)
        return float(metric(y, predictions, sample_weight=weights))


def iterations(result: Result) -> int:
    return _iterations(result.n_iter, result.n_passes)


def _iterations(updates: int, passes: float) -> int:
    """Updates, or epochs for a method that makes many updates in each."""
    return min(updates, math.ceil(passes) or 1)


def mixed_penalty(strength: float, l1_ratio: Any) -> tuple[float, float]:
    if number("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must be at most 1, not {l1_ratio}")
    return strength * (1 - l1_ratio), strength * l1_ratio
