"""How an estimator checks its data, and remembers the columns and categories that it was fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._matrix import as_matrix, as_operand
from .._validation import Array, nonnegative_array
from ..pieces.dask_input import is_dask
from . import _lazy
from ._frames import Frame, Levels, feature_names, frame_library


@dataclass(frozen=True)
class Data:
    """The checked arguments of `fit`. A classifier's y holds class numbers."""

    X: Any  # A `Matrix`, or a Dask array beside which the others may be lazy too.
    y: Any
    weights: Any
    offset: Any


class DataReader(BaseEstimator):
    fit_intercept: bool
    penalty_factor: Any
    warm_start: bool

    # These defaults serve an estimator whose `coef_` was assigned by hand.

    _levels: ClassVar[Levels] = {}
    _references: ClassVar[list[int]] = []  # The categorical columns whose first level has no coefficient.
    _needs_offset = False

    @property
    def coef_names_(self) -> Any:
        """The name of each column of `coef_`, such as "age" or "region[north]"."""
        check_is_fitted(self)
        columns = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return np.array(feature_names(columns, self._levels, self._references), object)

    # What a subclass provides.

    def _penalty(self, total_weight: float) -> tuple[float, float]:
        """`LinearModel`'s l2 and l1 for rows of this total weight."""
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, reset: bool) -> Array:
        raise NotImplementedError

    def _lazy_targets(self, y: Any, reset: bool) -> Any:
        """y beside a Dask X, which the model checks block by block."""
        raise NotImplementedError

    # Reading.

    @property
    def _coef_shape(self) -> tuple[int, ...]:
        return np.shape(self.coef_)

    def _forget(self) -> None:
        """Count as unfitted."""
        self.__dict__.pop("coef_", None)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, reset: bool = True, is_chunk: bool = False
    ) -> Data:
        """`reset` learns the columns and classes. A first chunk takes them from what is declared instead."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if reset and not self.warm_start:  # Should this fit fail, the last must not pass for it.
            self._forget()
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

    def _features(self, X: Any, reset: bool = False, declared: bool = False, is_operand: bool = False) -> Any:
        """A `Matrix` or an `Operand`, or a Dask array for Dask input."""
        is_plain = type(X) is np.ndarray or sparse.issparse(X)
        if is_plain and X.dtype.kind in "biuf" and X.ndim == 2 and 0 not in X.shape:
            # scikit-learn's check of names and widths would take longer than a small prediction.
            if reset:
                self.n_features_in_ = X.shape[1]
                self.__dict__.pop("feature_names_in_", None)
            elif hasattr(self, "feature_names_in_") or X.shape[1] != self._coef_shape[-1]:
                validate_data(self, X, reset=False, skip_check_array=True)
        elif is_dask(X):
            validate_data(self, _lazy.outline(X), reset=reset, skip_check_array=True)
            encoding = self._encoding(_lazy.levels_of(X) if reset else None, _lazy.is_frame(X))
            return _lazy.encoded(X, *encoding)
        elif frame_library(X):
            frame = Frame(X, declared)
            if reset or not self._was_fitted_on(frame.names):
                validate_data(self, X, reset=reset, skip_check_array=True)
            encoding = self._encoding(frame.levels if reset else None, is_frame=True)
            return frame.operand(*encoding) if is_operand else frame.matrix(*encoding)
        else:
            given = X
            if not (sparse.issparse(X) or np.ma.isMaskedArray(X)):
                X = check_array(X, ensure_all_finite=False, input_name="X")
            validate_data(self, given, reset=reset, skip_check_array=True)
        self._encoding({} if reset else None, is_frame=False)
        return as_operand(X) if is_operand else as_matrix(X)

    def _was_fitted_on(self, names: list[Any]) -> bool:
        return hasattr(self, "feature_names_in_") and self.feature_names_in_.tolist() == names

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
