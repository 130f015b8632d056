"""One model fitted at a series of penalty strengths, each fit starting from the one before."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._driver import check_method
from ._grid import strength_grid
from ._limits import Limits
from ._scatter import Scatter
from ._threads import checked_threads, using_threads
from ._validation import Array, number
from .along import fits_along
from .along.from_sums import scatter_path, suits_scatter
from .methods import Method
from .problems import LinearModel
from .result import Result
from .runs import Settings


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The fits along a path. The first axis of each field follows `strengths`."""

    strengths: Array
    coef: Array  # (strengths, d), or (strengths, K, d) for softmax.
    intercept: Array
    results: list[Result]

    @property
    def converged(self) -> bool:
        return all(result.converged for result in self.results)

    def __len__(self) -> int:
        return len(self.strengths)

    def __repr__(self) -> str:
        return (
            f"Path({len(self)} strengths from {self.strengths[0]:.3g} to {self.strengths[-1]:.3g}, "
            f"converged={self.converged}, elapsed={sum(result.elapsed for result in self.results):.3g} s)"
        )

    def plot(self, ax: Any = None, names: Any = None) -> Any:
        """Draw each coefficient that leaves 0 against the strength, and return the axes.

        Given the features' `names`, a legend shows the ten largest.
        """
        import matplotlib.pyplot as plt

        features = self.coef.shape[-1]
        if names is not None and len(names) != features:
            raise ValueError(f"names must have one entry for each of {features} features, not {len(names)}")
        order = np.argsort(self.strengths)
        curves = self.coef.reshape(len(self), -1)[order]
        sizes = np.abs(curves).max(axis=0)
        shown = np.argsort(-sizes)[: min(np.count_nonzero(sizes), 1000)]
        ax = ax or plt.subplots()[1]
        lines = ax.plot(self.strengths[order], curves[:, shown], linewidth=1)
        ax.set(xscale="log", xlabel="penalty strength", ylabel="coefficient")
        if names is not None:
            labels = [str(list(names)[j % features]).replace("$", r"\$") for j in shown[:10]]
            ax.legend(lines[:10], labels, fontsize="small")
        return ax


def path(
    problem: LinearModel,
    strengths: Any = 50,
    method: Method | None = None,
    *,
    ratio: float | None = None,
    tol: float | None = None,
    max_time: float | None = None,
    seed: int = 0,
    n_threads: int | None = None,
) -> Path:
    """Minimise `problem` with its `l1` and `l2` multiplied by each of `strengths` in turn.

    >>> lasso = path(LinearModel(X, y, loss="squared", l1=1.0))

    Args:
        strengths: The multipliers, best given from strong to weak. Or how many of them to space
            geometrically, starting where the penalty holds the coefficients at 0.
        ratio: The last of those over the first: by default 1e-3 with l1, and 1e-8 without, or less
            beside a column in far larger units than the rest.
        tol, max_time: For each fit, as in `minimize`.
    """
    if not isinstance(problem, LinearModel):
        raise TypeError(f"problem must be a LinearModel, not {type(problem).__name__}")
    if method is not None:
        check_method(method)
    if problem._is_unpenalised:
        raise ValueError("a path scales the problem's penalty, so give it one, such as l1=1.0")
    limits = Limits.checked(problem, None, None, max_time)
    settings = Settings.checked(problem, None, tol, seed)
    span = (1e-3 if problem._has_l1 else 1e-8) if ratio is None else number("ratio", ratio, strict=True)

    with using_threads(checked_threads(n_threads)):
        problem = problem._compressed() if method is None else problem
        strengths = strength_grid(problem, strengths, span, ratio is None, "strengths")
        has_scatter = method is None and suits_scatter(problem, len(strengths))
        solved = scatter_path(problem, strengths, Scatter.of(problem), settings) if has_scatter else None
        results = list(fits_along(problem, strengths, method, settings, limits, solved))
    coef, intercept = zip(*(problem.split(result.x) for result in results), strict=True)
    return Path(strengths, np.array(coef), np.array(intercept), results)
