"""The strengths to try along a path: those given, or a count of them spaced to suit the data."""

from numbers import Integral
from typing import Any

import numpy as np

from ._driver import drive
from ._validation import LARGEST, Array, finite_array, integer, refuse_rows
from ._watcher import Watcher
from .automatic.stages import pulls_of
from .losses import hinge, squared
from .methods.sgd import mean_curvature
from .problems import LinearModel
from .runs import Settings

_LEADING_COLUMNS = 10


def strength_grid(problem: LinearModel, strengths: Any, span: float, may_extend: bool, name: str) -> Array:
    """A count runs from the strongest that matters to `span` times that, or further if it `may_extend`."""
    if isinstance(strengths, Integral):
        count = integer(name, strengths, most=10**6)
        strongest, without_units = _strongest(problem)
        # Large columns, such as a timestamp, would leave the others less than half of the grid.
        if may_extend and 0 < without_units < strongest * span**0.5:
            marks = np.log([1, without_units / strongest, span * without_units / strongest])
            return strongest * np.exp(np.interp(np.linspace(0, 1, count), [0, 0.2, 1], marks))
        return (strongest or 1e-15) * np.geomspace(1, span, count)
    values = finite_array(name, strengths, None, "entry").copy()
    refuse_rows(name, values, values < 0, "nonnegative", "entry")
    if len(values) == 0:
        raise ValueError(f"{name} is empty")
    return values


def _strongest(problem: LinearModel) -> tuple[float, float]:
    """The least strength at which l1 holds every coefficient at 0, or one at which l2 dwarfs the loss.

    And the same if no column were larger than those that best predict y.
    """
    objective, null = problem._objective(), problem._start(Settings())
    penalty = (problem._l1 if problem._has_l1 else problem._l2)[: problem.n_features]
    is_held = penalty > 0
    margin = 1e-10  # For the error in `null`, which could free the first coefficient.
    if problem._has_l1 and problem.loss != hinge and (problem.loss != squared or not is_held.all()):
        held = problem._with_penalty(0.0, LARGEST * is_held)
        null, margin = drive(held._automatic_run(Settings(tol=1e-12)), None, Watcher()).x, 1e-5

    moments = objective.moments()
    penalty, pulls = penalty[is_held], pulls_of(problem, null)[is_held]
    mean, spread = moments.mean[is_held], moments.spread[is_held]
    sizes = np.sqrt(spread + (not problem.intercept) * mean**2)
    shrinkage = _shrinkage(pulls, np.where(sizes > 1e-9 * np.abs(mean), sizes, 0))
    if not problem._has_l1:
        needs = 10 * mean_curvature(objective, null) * spread / penalty
        return float(needs.sum()), float((needs * shrinkage**2).sum())
    # The hinge has no one gradient there, but no row's slope exceeds 1.
    needs = (sizes if problem.loss == hinge else pulls) / penalty * (1 + margin)
    return float(needs.max()), float((needs * shrinkage).max())


def _shrinkage(pulls: Array, sizes: Array) -> Array:
    """The factor that brings each column down to the smallest of those most correlated with y."""
    correlations = np.divide(pulls, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    leading = np.argsort(correlations)[-_LEADING_COLUMNS:]
    unit = sizes[leading].min(where=correlations[leading] > 0.01 * correlations.max(), initial=np.inf)
    return np.divide(unit, sizes, out=np.ones(len(sizes)), where=sizes > unit)
