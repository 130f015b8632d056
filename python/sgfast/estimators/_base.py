"""What the estimators share: reading the data, calling `minimize`, and predicting."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import inference
from .._driver import minimize
from .._matrix import Matrix, as_matrix, check_values
from .._threads import using_threads
from .._validation import Array, choice, finite_array, integer, nonnegative_array, number
from ..losses import Loss, softmax
from ..methods import Method
from ..pieces.dask_input import as_blocks, distinct, is_dask, map_rows
from ..problems import LinearModel
from ..problems.narrowing import Narrowing
from ..result import ConvergenceWarning, Result, State, Status
from . import _lazy
from ._frames import Frame, Levels, feature_names, frame_library
from ._labels import class_numbers, class_weights, distinct_labels

T = TypeVar("T")

# All of scikit-learn's solvers seek the same optimum, so each name stands for the automatic choice.
_SOLVER_NAMES = (
    *(None, "auto", "cholesky", "lbfgs", "liblinear", "lsqr", "newton-cg", "newton-cholesky"),
    *("sag", "saga", "sparse_cg", "svd"),
)


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def parameters(cls: type[T]) -> type[T]:
    """Write the `__init__` that scikit-learn expects, from the annotations of a class and its bases."""
    return dataclass(repr=False, eq=False, kw_only=True)(cls)


class IterationLimitWarning(ConvergenceWarning, exceptions.ConvergenceWarning):
    """`max_iter` cut a fit short. A filter for either library's `ConvergenceWarning` applies."""


@dataclass(frozen=True)
class Data:
    """The checked arguments of `fit`. A classifier's y holds class numbers."""

    X: Any  # A `Matrix`, or a Dask array beside which the others may be lazy too.
    y: Any
    weights: Any
    offset: Any


@parameters
class LinearEstimator(BaseEstimator):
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

    @property
    def coef_names_(self) -> Any:
        """The name of each column of `coef_`, such as "age" or "region[north]"."""
        check_is_fitted(self)
        columns = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return np.array(feature_names(columns, self._levels, self._references), object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What a subclass provides.

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        """`LinearModel`'s l2 and l1 for rows of this total weight."""
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        raise NotImplementedError

    def _lazy_targets(self, y: Any, reset: bool) -> Any:
        """y beside a Dask X, which the model checks block by block."""
        raise NotImplementedError

    def _models(self, data: Data) -> list[LinearModel]:
        """One model, or one for each class or target."""
        raise NotImplementedError

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        """Store them in scikit-learn's shapes. Both come with a first axis of outputs."""
        raise NotImplementedError

    # Reading the data. The defaults serve an estimator whose `coef_` was assigned by hand.

    _levels: ClassVar[Levels] = {}
    _references: ClassVar[list[int]] = []  # The categorical columns whose first level has no coefficient.
    _needs_offset = False

    def _check_parameters(self) -> None:
        choice("fit_intercept", self.fit_intercept, (True, False))
        if not isinstance(self.solver, Method):
            choice("solver", self.solver, _SOLVER_NAMES)
        if self.max_iter is not None:
            integer("max_iter", self.max_iter, least=0)
        self._penalty(1.0)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, reset: bool = True, is_chunk: bool = False
    ) -> Data:
        """`reset` learns the columns and classes. A first chunk takes them from what is declared instead."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if reset and not self.warm_start:  # Should this fit fail, the last must not pass for it.
            self.__dict__.pop("coef_", None)
        if reset:
            self._needs_offset = offset is not None
        features, offset = self._features(X, reset, declared=reset and is_chunk), self._checked_offset(offset)
        if is_dask(features):
            weights = _lazy.rows_of("sample_weight", sample_weight)
            return Data(features, self._lazy_targets(y, reset and not is_chunk), weights, offset)
        rows = features.shape[0]
        if isinstance(sample_weight, Real):
            sample_weight = np.full(rows, sample_weight)
        weights = None if sample_weight is None else nonnegative_array("sample_weight", sample_weight, rows)
        return Data(features, self._targets(y, rows, reset and not is_chunk), weights, offset)

    def _features(
        self, X: Any, reset: bool = False, declared: bool = False, checks_values: bool = True
    ) -> Any:
        """A `Matrix`, or a Dask array for Dask input."""
        is_plain = type(X) is np.ndarray or sparse.issparse(X)
        if is_plain and X.dtype.kind in "biuf" and X.ndim == 2 and 0 not in X.shape:
            # scikit-learn's check of names and widths would take longer than a small prediction.
            if reset:
                self.n_features_in_ = X.shape[1]
                self.__dict__.pop("feature_names_in_", None)
            elif hasattr(self, "feature_names_in_") or X.shape[1] != self.coef_.shape[-1]:
                validate_data(self, X, reset=False, skip_check_array=True)
        elif is_dask(X):
            validate_data(self, _lazy.outline(X), reset=reset, skip_check_array=True)
            encoding = self._encoding(_lazy.levels_of(X) if reset else None, _lazy.is_frame(X))
            return _lazy.encoded(X, *encoding)
        elif frame_library(X):
            frame = Frame(X, declared)
            validate_data(self, X, reset=reset, skip_check_array=True)
            return frame.encode(*self._encoding(frame.levels if reset else None, is_frame=True))
        else:
            given = X
            if not (sparse.issparse(X) or np.ma.isMaskedArray(X)):
                X = check_array(X, ensure_all_finite=False, input_name="X")
            validate_data(self, given, reset=reset, skip_check_array=True)
        self._encoding({} if reset else None, is_frame=False)
        return as_matrix(X, checks_values)

    def _encoding(self, new_levels: Levels | None, is_frame: bool) -> tuple[Levels, list[int]]:
        if new_levels is not None:
            self.__dict__.update(_levels=new_levels, _references=self._reference_columns(new_levels))
        if self._levels and not is_frame:
            raise TypeError("X must be a frame, as it was during fit, to hold its categories")
        return self._levels, self._references

    def _reference_columns(self, levels: Levels) -> list[int]:
        """Without a penalty, one level of each category is redundant, unless it serves as the intercept."""
        if not levels:
            return []
        factors = self._column_factors() * any(self._penalty(1.0))
        return [j for j in levels if factors[j] == 0][not self.fit_intercept :]

    def _column_factors(self) -> Array:
        factors = self.penalty_factor
        if factors is None:
            return np.ones(self.n_features_in_)
        if isinstance(factors, Mapping):
            names = list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
            if unknown := factors.keys() - set(names):
                raise ValueError(f"penalty_factor names columns that X lacks: {sorted(unknown, key=str)}")
            factors = [factors.get(name, 1.0) for name in names]
        return nonnegative_array("penalty_factor", factors, self.n_features_in_, "column")

    def _feature_factors(self) -> Any:
        if self.penalty_factor is None:
            return 1.0
        widths = np.ones(self.n_features_in_, np.intp)
        for j, levels in self._levels.items():
            widths[j] = len(levels) - (j in self._references)
        return np.repeat(self._column_factors(), widths)

    def _checked_offset(self, offset: Any) -> Any:
        if offset is None and self._needs_offset:
            raise ValueError(
                f"this {type(self).__name__} was fitted with an offset, so it needs offset= here too"
            )
        return _lazy.rows_of("offset", offset)

    # Fitting.

    def _model(self, data: Data, y: Array, weights: Any, output: int | None = None) -> LinearModel:
        """The model of one `output` among several that are fitted apart, or of them all."""
        offset = data.offset
        if output is not None and offset is not None and offset.ndim == 2:
            outputs = len(self.classes_) if data.y.ndim == 1 else data.y.shape[1]
            if offset.shape[1] != outputs:
                raise ValueError(f"offset must have shape (rows, {outputs}), not {offset.shape}")
            offset = offset[:, output]
        build = partial(
            LinearModel, data.X, y, loss=self._loss(), intercept=self.fit_intercept, offset=offset
        )
        factors = self._feature_factors()
        if weights is None and isinstance(data.X, Matrix):
            l2, l1 = self._penalty(data.X.shape[0])
            return build(l2=l2 * factors, l1=l1 * factors)
        model = build(sample_weight=weights)
        l2, l1 = self._penalty(model._total_weight)
        model._set_penalty(l2 * factors, l1 * factors)
        return model

    def _fitting_weights(self, data: Data, output: int | None = None) -> Any:
        return data.weights

    def _starts(self, models: list[LinearModel], features: Any = None) -> list[Array | None]:
        if not hasattr(self, "coef_"):
            return [None] * len(models)
        table = self._table(self.fit_intercept, features)
        outputs = sum(model.n_outputs for model in models)
        if table.shape != (models[0].n_features + self.fit_intercept, outputs):
            shape = self.__dict__.pop("coef_").shape
            raise ValueError(
                f"cannot start from coefficients of shape {shape}: the data has {models[0].n_features} "
                f"features and {outputs} outputs"
            )
        return [part.flatten() for part in table.reshape(len(table), len(models), -1).swapaxes(0, 1)]

    @property
    def _coef_rows(self) -> Array:
        return np.atleast_2d(self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_)

    def _table(self, intercept: bool = True, features: Any = None) -> Array:
        """A column of parameters for each output, for some `features` or for all."""
        coef = self._coef_rows if features is None else self._coef_rows[:, features]
        table = np.empty((coef.shape[1] + intercept, len(coef)))
        table[: coef.shape[1]], table[coef.shape[1] :] = coef.T, self.intercept_
        return table

    @property
    def _method(self) -> Method | None:
        return self.solver if isinstance(self.solver, Method) else None

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return integer("random_state", self.random_state or 0, least=0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _solve_each(self, models: list[LinearModel], starts: list[Array | None]) -> list[Result]:
        return list(map(self._solve, models, starts))

    def _solve(self, model: LinearModel, x0: Array | None) -> Result:
        limit = self.max_iter
        result = minimize(
            model,
            self._method,
            x0=x0,
            tol=self.tol,
            max_iter=None if limit is None else limit and 2**62,
            max_time=self.max_time,
            seed=self._seed(),
            callback=None if limit is None else lambda state: iterations(state) >= limit,
            progress=bool(self.verbose),
        )
        if result.status is not Status.STOPPED:
            return result
        message = f"reached max_iter={limit} with a relative gap of {result.gap:.1e}"
        warnings.warn(f"{type(self).__name__} {message}", IterationLimitWarning, stacklevel=4)
        return replace(result, status=Status.LIMIT, message=message)

    def _store(self, data: Data, results: list[Result]) -> None:
        self._set_parameters(data, [result.x for result in results])
        self.result_ = results[0] if len(results) == 1 else results
        self.n_iter_: Any = max(map(iterations, results))

    def _set_parameters(self, data: Data, points: list[Array]) -> None:
        """From the flat vector of each model."""
        features = data.X.shape[1]
        tables = [x.reshape(features + self.fit_intercept, -1).T for x in points]
        coef = np.concatenate([table[:, :features] for table in tables])
        intercept = np.concatenate([table[:, features:].sum(axis=1) for table in tables])
        self._set_coefficients(coef, intercept, data)

    # Predicting.

    def _scores(self, X: Any, offset: Any) -> Array:
        """The linear predictions, shaped (rows, outputs). They are lazy for Dask input."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        offset, shape = self._checked_offset(offset), np.shape(self.coef_)
        with using_threads():
            features = self._features(X, checks_values=False)
            if features.shape[1] != shape[-1]:
                raise ValueError(f"X has {features.shape[1]} features, but coef_ has {shape[-1]}")
            if not isinstance(features, Matrix):
                return _lazy.scores(features, self._table(), offset)
            # A few sparse rows need few of the coefficients.
            is_few = features.is_sparse and 0 < features.values.size < (math.prod(shape) - 20_000) / 5
            narrow, stored = features.narrowed() if is_few else (features, None)
            table = self._table(features=stored)
            scores = narrow.times(table)
            # A bad entry shows in its row's scores, which saves a pass, unless the product was skipped.
            if not (np.isfinite(scores).all() and table[:-1].any()):
                check_values(features)
        if offset is not None:
            shape = scores.shape if offset.shape == scores.shape else scores.shape[:1]
            scores += finite_array("offset", offset, shape).reshape(len(scores), -1)
        return scores

    def _measure(self, metric: Callable[..., Any], X: Any, y: Any, weights: Any, offset: Any) -> float:
        columns = y, self.predict(X, offset=offset), weights
        y, predictions, weights = map(_lazy.gathered, columns)
        return float(metric(y, predictions, sample_weight=weights))


def iterations(progress: Result | State) -> int:
    """Updates, or epochs for a method that makes many updates in each."""
    return min(progress.n_iter, max(1, math.ceil(progress.n_passes)))


def mixed_penalty(strength: float, l1_ratio: Any) -> tuple[float, float]:
    if number("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must be at most 1, not {l1_ratio}")
    return strength * (1 - l1_ratio), strength * l1_ratio


def _one_column(y: Any) -> Any:
    return y if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)


class Regressor(RegressorMixin, LinearEstimator):
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The expected value of each row's target."""
        scores = self._scores(X, offset)
        return scores if self.coef_.ndim == 2 else scores[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The coefficient of determination, R^2."""
        return self._measure(r2_score, X, y, sample_weight, offset)

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        return finite_array("y", y if np.ma.isMaskedArray(y) else _one_column(y), (rows,))

    def _lazy_targets(self, y: Any, reset: bool) -> Any:
        return _lazy.rows_of("y", y)

    def _models(self, data: Data) -> list[LinearModel]:
        return [self._model(data, data.y, data.weights)]

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_, self.intercept_ = coef[0], intercept[0]


@parameters
class Classifier(ClassifierMixin, LinearEstimator):
    class_weight: Any = None

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Each row's score for each class, or for `classes_[1]` alone if there are two."""
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The label of each row's best class."""
        scores = self._scores(X, offset)
        return _lazy.by_rows(partial(_best_labels, self.classes_), scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy."""
        return self._measure(accuracy_score, X, y, sample_weight, offset)

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_: Any = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self._table(intercept=False).T.copy()
        return self

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        y = _one_column(y)
        if len(y) != rows:
            raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}")
        labels = distinct_labels(y)
        if reset:
            self._set_classes(labels)
        elif unknown := set(labels.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y has labels that are not among the classes: {sorted(unknown)[:5]}")
        return class_numbers(y, self.classes_)

    def _lazy_targets(self, y: Any, reset: bool) -> Any:
        if not is_dask(y):
            return self._targets(y, len(y), reset)
        if reset:
            self._set_classes(distinct_labels(distinct(y)))
        return map_rows(partial(class_numbers, classes=self.classes_), as_blocks(y), np.float64)

    def _set_classes(self, labels: Any) -> None:
        if len(labels) < 2:
            raise ValueError(f"a classifier needs at least 2 classes, but y has only one class: {labels[0]}")
        self.classes_ = labels

    def _models(self, data: Data) -> list[LinearModel]:
        count = len(self.classes_)
        if count == 2 or self._loss() == softmax:
            return [self._model(data, data.y, self._fitting_weights(data))]
        return [self._model(data, data.y == k, self._fitting_weights(data, k), k) for k in range(count)]

    def _fitting_weights(self, data: Data, output: int | None = None) -> Any:
        if self.class_weight is None:
            return data.weights
        y, weights = _lazy.matched(data.y, np.ones_like(data.y) if data.weights is None else data.weights)
        factors = class_weights(self.class_weight, self.classes_, lambda k: float((weights * (y == k)).sum()))
        if output is not None:  # As in scikit-learn, the rest count alike against one class.
            factors = np.where(np.arange(len(factors)) == output, factors, 1.0)
        return weights * _lazy.by_rows(factors.take, y.astype(np.intp))

    def _set_coefficients(self, coef: Array, intercept: Array, data: Data) -> None:
        self.coef_ = coef
        self.intercept_: Any = intercept


def _best_labels(classes: Any, scores: Array) -> Any:
    return classes[best_classes(scores)]


def best_classes(scores: Array) -> Any:
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
