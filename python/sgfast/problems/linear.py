"""Generalised linear models, and how they hold data in memory."""

from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import Any, Self

import numpy as np

from .._matrix import as_matrix
from .._native import core
from .._threads import using_threads
from .._validation import LARGEST, Array, choice, finite_array, nonnegative_array, number
from .._variant import variant
from ..losses import Loss, as_loss, hinge
from ..pieces.dask_input import is_dask
from . import separation
from .base import Problem, Trait
from .memory import fits_in_memory
lazy from ..assessment import assess
lazy from ..automatic import automatic_run
lazy from ..inference import coef_table, covariance
lazy from ..pieces.model import PiecewiseModel
lazy from ..runs import Answer, Run, Settings

_FAINTEST_PENALTY = 1e-290  # A fainter one counts as 0, since solvers divide by it.
_WIDEST_WEIGHTS = 1e100
# A start is hopeless if some entry is this far out, and its value is this many times a constant fit's.
_FAR, _HOPELESS = 1e6, 1e9


class LinearModel(Problem):
    """Minimise sum_i s_i loss(y_i, x_i . w + b + offset_i) / sum_i s_i + sum_j (l2_j w_j^2 / 2 + l1_j |w_j|).

    The flat parameter vector has one entry for each feature and then the intercept b, which is never
    penalised. For softmax, each of those is K adjacent entries, one for each class.

    Args:
        X: Rows by features: an array, a frame of numbers or a SciPy sparse matrix. C-ordered arrays and
            canonical CSR of float32 or float64 are read in place, so do not change them meanwhile.
            A Dask array or frame stays on the workers of the current client.
        y: One target for each row.
        loss: A name, or an object from `sgfast.losses`.
        l2, l1: A number, or one for each feature.
        sample_weight: The s_i. A row of weight 0 counts as deleted.
        offset: Added to each prediction; shaped (rows, K) for softmax.
    """

    _row_space: Any = None  # A `RowSpace`, which the variants of one path or estimator may share.
    _is_positive = False
    _is_smoothed_hinge = False  # One of the problems that `AugmentedLagrangian` sets.

    def __new__(cls, X: Any = None, *args: Any, **kwargs: Any) -> Self:
        if cls is LinearModel and is_dask(X):
            return super().__new__(PiecewiseModel)  # type: ignore[return-value]
        return super().__new__(cls)

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        loss: str | Loss,
        l2: Any = 0.0,
        l1: Any = 0.0,
        intercept: bool = True,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> None:
        self._set_loss(loss, intercept)
        self._load(X, y, sample_weight, offset, l2, l1)

    @staticmethod
    def from_chunks(
        source: Callable[[], Iterable[Any]],
        *,
        loss: str | Loss,
        l2: Any = 0.0,
        l1: Any = 0.0,
        intercept: bool = True,
    ) -> LinearModel:
        """The same model on data that need not fit in memory, which is read once now to check it.

        Args:
            source: Returns a fresh iterator of `(X, y)` or `(X, y, sample_weight, offset)` pieces, dense or
                sparse. Every call must give the same rows, in any order.
        """
        return PiecewiseModel._from_source(source, loss, l2, l1, intercept)

    @property
    def size(self) -> int:
        """The length of the flat parameter vector."""
        return (self.n_features + self.intercept) * self.n_outputs

    def value(self, x: Any) -> float:
        """The objective at `x`."""
        point = self._evaluate(x)[1]
        return point.value + self._nonsmooth_value(point.x)

    def gradient(self, x: Any) -> Array:
        """The gradient of everything but the l1 penalty."""
        return self._evaluate(x)[1].gradient.copy()

    def hessian(self, x: Any) -> Array:
        """The Hessian of everything but the l1 penalty, as a dense matrix."""
        if not self._has(Trait.SMALL):
            raise ValueError(f"the Hessian of {self.size} parameters does not fit in memory")
        objective, point = self._evaluate(x)
        with using_threads():
            return objective.curvature(point, 1.0).matrix()

    def split(self, x: Any) -> tuple[Array, Any]:
        """`(coef, intercept)`, shaped (d,) and a float, or (K, d) and (K,) for softmax."""
        table = self._checked_point("x", x).reshape(-1, self.n_outputs)
        coef = table[: self.n_features].T.copy()
        intercept = table[-1].copy() if self.intercept else np.zeros(self.n_outputs)
        return (coef[0], float(intercept[0])) if self.n_outputs == 1 else (coef, intercept)

    def covariance(self, x: Any, robust: bool = False) -> Array:
        """The covariance of the estimate `x`: from the inverse Hessian, or the sandwich if `robust`."""
        return covariance(self, x, robust)

    def coef_table(
        self,
        x: Any,
        names: Any = None,
        *,
        robust: bool = False,
        level: float = 0.95,
        weights: str = "frequency",
    ) -> Any:
        """A pandas frame of the coefficients in `x`, with their standard errors and confidence intervals."""
        return coef_table(self, x, names, robust=robust, level=level, weights=weights)

    def __repr__(self) -> str:
        storage = "sparse" if self._matrix.is_sparse else "dense"
        return f"LinearModel({self.n_samples} x {self.n_features} {storage}, loss={self.loss})"

    # Variants that share X.

    def _with_penalty(self, l2: Any, l1: Any) -> Self:
        model = variant(self)
        model._set_penalty(l2, l1)
        return model

    def _with_rows(self, rows: Any) -> Self:
        """The model on some of its `n_samples` rows, given by valid indices."""
        model = variant(self)
        model._keep_rows(np.asarray(rows, np.intp))
        return model

    def _with_loss(self, loss: Loss, y: Array, offset: Array | None) -> Self:
        return variant(self, loss=loss, _y=y, _offset=offset)

    def _as_positive(self) -> Self:
        """With no negative coefficients. Only the automatic choice heeds that, as a kink like l1's."""
        return variant(self, _is_positive=True)._with_penalty(self.l2, self.l1)

    def _compressed(self) -> Self:
        """The same model, on a sparse copy of X if that is far quicker to read."""
        matrix = self._matrix.compressed
        return self if matrix is None else variant(self, _matrix=matrix)

    # Setting up.

    def _load(self, X: Any, y: Any, sample_weight: Any, offset: Any, l2: Any, l1: Any) -> None:
        with using_threads():
            self._matrix = as_matrix(X)
            rows, self.n_features = self._matrix.shape
            self._y = self.loss._targets(finite_array("y", y, (rows,)))
            self.n_outputs = self.loss._outputs(self._y)
            self._set_penalty(l2, l1)
            offset_shape = (rows,) if self.n_outputs == 1 else (rows, self.n_outputs)
            self._offset = None if offset is None else finite_array("offset", offset, offset_shape)
            self._weights = (
                None if sample_weight is None else nonnegative_array("sample_weight", sample_weight, rows)
            )
        self.n_samples: int = rows
        self._rows: Any = None  # The rows of X in use, if not all. The other arrays hold only those.
        self._total_weight = float(rows)  # Before the weights were made to sum to 1.
        if self._weights is not None:
            if not self._weights.any():
                raise ValueError("sample_weight must not be zero in every row")
            self._total_weight = 1.0
            self._keep_rows(None if self._weights.all() else np.flatnonzero(self._weights))
            self._check_weights()

    def _set_loss(self, loss: str | Loss, intercept: bool) -> None:
        self.loss = as_loss(loss)
        choice("intercept", intercept, (True, False))
        self.intercept = bool(intercept)

    def _set_penalty(self, l2: Any, l1: Any) -> None:
        self.l2, self.l1 = self._checked_penalty("l2", l2), self._checked_penalty("l1", l1)
        is_number = isinstance(self.l2, float)
        ridged = self.l2 > 0 if is_number else np.count_nonzero(self.l2)
        self._has_l1 = self._is_positive or (
            self.l1 > 0 if isinstance(self.l1, float) else bool(self.l1.any())
        )
        self._is_ridge = bool(ridged == (1 if is_number else self.n_features))
        self._is_unpenalised = not (self._has_l1 or ridged)

    @property
    def _l2(self) -> Array:
        return self._by_column(self.l2)

    @property
    def _l1(self) -> Array:
        return self._by_column(self.l1)

    def _by_column(self, penalty: Any) -> Array:
        """For each feature, and then 0 for the intercept."""
        columns = np.empty(self.n_features + self.intercept)
        columns[-1] = 0
        columns[: self.n_features] = penalty
        return columns

    def _checked_penalty(self, name: str, penalty: Any) -> Any:
        if type(penalty) is float:
            checked: Any = number(name, penalty)
        elif np.ndim(penalty) == 0:
            checked = number(name, np.asarray(penalty).item())
        else:
            checked = nonnegative_array(name, penalty, self.n_features, "feature")
        return checked * (checked >= _FAINTEST_PENALTY)

    def _check_weights(self) -> None:
        if self._lightest_weight * _WIDEST_WEIGHTS < 1:
            raise ValueError(
                f"sample_weight spans too wide a range: a weight below {1 / _WIDEST_WEIGHTS:g} of the total "
                "is lost in rounding, so set it to 0"
            )

    def _keep_rows(self, rows: Any) -> None:
        if rows is not None:
            self._rows = rows if self._rows is None else self._rows[rows]
            self._y = self._y[rows]
            self._offset = None if self._offset is None else self._offset[rows]
            self._weights = None if self._weights is None else self._weights[rows]
            self.n_samples = len(rows)
        if self._weights is None:
            self._total_weight = float(self.n_samples)
        else:
            total = float(self._weights.sum())
            self._total_weight *= total
            self._weights = self._weights / total

    # The Problem interface.

    def _checked_point(self, name: str, x: Any) -> Array:
        return finite_array(name, x, (self.size,), "entry")

    def _has(self, trait: Trait) -> bool:
        match trait:
            case Trait.SMOOTH:
                return self.loss.is_smooth
            case Trait.NO_L1:
                return not self._has_l1
            case Trait.RIDGE:
                return self._is_ridge
            case Trait.DUAL:
                return self.loss.has_dual
            case Trait.HINGE:
                return self.loss == hinge
            case Trait.KERNEL:
                has_kernel = self._has(Trait.LINEAR) and self._is_ridge and self.n_outputs == 1
                return has_kernel and fits_in_memory(self.n_samples)
            case Trait.SMALL:
                return fits_in_memory(self.size)
        return trait in (Trait.GLM, Trait.LINEAR, Trait.ROWS, Trait.SAMPLES, Trait.GRADIENT)

    def _design(self) -> Any:
        return self._matrix.design(self.intercept, self._rows)

    def _objective(self, settings: Settings | None = None) -> Any:
        loss = self.loss._compiled(self.n_outputs)
        seed = 0 if settings is None else settings.seed
        objective = core.LinearObjective(self._design(), loss, self._y, self._weights, self._offset, seed)
        objective.set_penalty(self._l2, self._l1)
        return objective

    @property
    def _row_length(self) -> float:
        return self._matrix.values.size / self._matrix.shape[0]

    def _typical_entries(self, shift: Array) -> Array:
        """For each shifted feature, the mean size of an entry, where each counts by its size."""
        return core.typical_entries(self._design(), shift)

    def _slopes(self, x: Array) -> Array:
        """The derivatives of each row's loss by its predictions."""
        return self.loss._compiled(self.n_outputs).evaluate(self._y, self._objective().predictions(x))[1]

    def _mean_squared_slope(self, x: Array) -> float:
        return float(np.square(self._slopes(x)).sum()) / self.n_samples

    def _evaluate(self, x: Any) -> tuple[Any, Any]:
        objective = self._objective()
        with using_threads():
            return objective, objective.evaluate(self._checked_point("x", x))

    def _start(self, settings: Settings, *, textbook: bool = False) -> Array:
        if settings.x0 is not None:
            return settings.x0
        return np.zeros(self.size) if textbook else self._head_start()

    def _head_start(self) -> Array:
        x = np.zeros(self.size)
        if self.intercept:
            x[-self.n_outputs :] = self._first_intercepts()
        return x

    def _first_intercepts(self) -> Array:
        intercepts = np.zeros(self.n_outputs)
        if self.intercept:
            guess = np.atleast_1d(self._best_constant())
            intercepts[: len(guess)] = guess
        return intercepts

    def _best_constant(self) -> Any:
        return self.loss._intercept(self._y, self._weights, self._offset)

    def _automatic_run(self, settings: Settings) -> Run:
        return automatic_run(self._compressed(), settings)

    def _assess(self, x: Array, settings: Settings) -> Answer:
        return assess(self, x, settings)

    def _nonsmooth_value(self, x: Array) -> float:
        return self._weighted_norm(self._l1, x) if self._has_l1 else 0.0

    def _weighted_norm(self, weights: Array, x: Array) -> float:
        """The l1 norm of `x`, with one weight for each column."""
        return float((weights[:, None] * np.abs(x).reshape(-1, self.n_outputs)).sum())

    def _rounding_level(self, x: Array | None = None) -> float:
        level = self.loss._rounding_level(self._y, self._largest_offset)
        if x is None:
            return level
        objective = self._objective()
        moments = objective.moments()
        sizes = np.append(np.sqrt(moments.spread + moments.mean**2), [1.0] * self.intercept)
        terms = self._weighted_norm(sizes, x)
        # A huge x must not excuse a huge gap.
        cap = 1e-6 * objective.evaluate(self._head_start()).value
        return max(level, min(self.loss._rounding_level(self._y, terms), cap))

    @property
    def _lightest_weight(self) -> float:
        return 1 / self.n_samples if self._weights is None else self._weights.min()

    @property
    def _has_offset(self) -> bool:
        return self._offset is not None

    @property
    def _largest_offset(self) -> float:
        return 0.0 if self._offset is None else core.magnitude_range(self._offset.ravel())[0]

    def _lacks_optimum(self, value: float, is_masked: bool) -> str | None:
        return separation.shown_by_run(self, value, is_masked)

    def _never_attains_infimum(self) -> str | None:
        return separation.shown_by_data(self)

    def _is_hopeless(self, x: Array) -> bool:
        if not self._is_convex or not _FAR <= np.abs(x).max() <= LARGEST:
            return False
        usual = self.value(self._head_start())
        return 0 < _HOPELESS * usual < self.value(x) < np.inf


# So that help() and notebooks show the real arguments.
update_wrapper(LinearModel.__new__, LinearModel.__init__, assigned=())
