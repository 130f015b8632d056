"""What `minimize` reports."""

import enum
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from ._validation import Array
from .plotting import plot_gap


class ConvergenceWarning(UserWarning):
    """A run ended without reaching the optimum, for a reason that the caller did not ask for."""


class Status(enum.Enum):
    CONVERGED = "converged"
    LIMIT = "limit"  # Of updates, epochs or time.
    STOPPED = "stopped"  # By the callback.
    STALLED = "stalled"  # No further progress, short of the tolerance.
    DIVERGED = "diverged"  # The result holds the last finite iterate.
    NO_OPTIMUM = "no optimum"  # The objective falls for ever, as with separable classes.
    RANK_DEFICIENT = "rank deficient"  # A parameter has stopped affecting the residuals.


@dataclass(frozen=True, eq=False)
class History:
    """Columns of equal length, by attribute or by name. A figure that a run did not compute is NaN."""

    updates: Any
    passes: Array
    seconds: Array  # Without the time spent watching.
    value: Array
    gradient_norm: Array  # Of the smooth part.

    def __len__(self) -> int:
        return len(self.updates)

    def keys(self) -> list[str]:
        return [column.name for column in fields(self)]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True, eq=False)
class State:
    """A run as its callback sees it. `fun` costs a pass over the data if the method does not know it."""

    x: Array
    n_iter: int
    n_passes: float
    elapsed: float
    _value: Callable[[], float] = field(repr=False)

    @cached_property
    def fun(self) -> float:
        return self._value()


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of `minimize`. It holds none of the problem's data."""

    x: Array
    fun: float
    status: Status
    message: str
    gap: float  # (fun - optimum) / fun, or more; NaN where there is no such thing.
    gap_is_bound: bool  # Whether `gap` is proven, and not an estimate with a safety margin.
    n_iter: int
    n_passes: float
    elapsed: float
    method: Any  # What ran, with the values that it chose.
    history: History

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    def plot(
        self,
        ax: Any = None,
        *,
        against: str = "updates",
        optimal_value: float | None = None,
        bound: Any = None,
        **style: Any,
    ) -> Any:
        """Draw the gap, `history.value - optimal_value`, on `ax` or the current axes, and return them.

        Args:
            against: "updates", "passes" or "seconds".
            optimal_value: By default it is inferred from `gap`, which is rough for a run that did not
                converge. Where `gap` says nothing, the objective itself is drawn.
            bound: Dashed over the gap: a number, one for each row of `history`, or a function of the updates.
            style: For matplotlib's line, such as `label` and `color`.
        """
        if optimal_value is None:
            optimal_value = self.fun - self.gap * abs(self.fun) if self.gap < 1 else math.nan
        values = self.history.value[None]
        return plot_gap(ax, vars(self.history), against, values, optimal_value, bound, style)

    def __repr__(self) -> str:
        name = self.method if isinstance(self.method, str) else type(self.method).__name__
        return (
            f"Result({self.status.name}, fun={self.fun:.10g}, gap={self.gap:.1e}, "
            f"{name}, n_iter={self.n_iter}, n_passes={self.n_passes:.1f}, elapsed={self.elapsed:.3g} s)"
        )

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self.method)
        except pickle.PicklingError, AttributeError, TypeError:  # A lambda as a schedule.
            return {**vars(self), "method": repr(self.method)}
        return vars(self)
