"""When to reach the penalty by stages. The numbers are fits to measurements."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._validation import Array
from ..losses import Softmax, logistic, squared_hinge
from ..methods import Method
from ..problems import LinearModel
from ..problems.base import Trait
from ..runs import Run, Settings
from ..runs.batch import BatchRun
from ..runs.continuation import ContinuationRun

_FEWEST = 50  # Rows and columns.
_WEAKEST = 1e12  # Stages beyond this span would only add iterations.


@dataclass(frozen=True)
class _ByStages(Method):
    method: Method
    strength: float
    ratio: float

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        inner = self.method._run(problem, replace(settings, x0=None))
        return ContinuationRun(cast(BatchRun, inner), self.strength, self.ratio)


def may_be_separable(problem: LinearModel, settings: Settings, rows_per_column: float) -> bool:
    """Whether it has classes, at most so many rows, and no start."""
    is_classes = problem.loss in (logistic, squared_hinge) or isinstance(problem.loss, Softmax)
    if not (is_classes and settings.x0 is None and problem._has(Trait.LINEAR)):
        return False
    rows, features = problem.n_samples, problem.n_features
    return min(rows, features) >= _FEWEST and rows <= rows_per_column * features


def by_stages(method: Method, strength: float, ratio: float) -> Method:
    """`strength` is how many times the penalty must be multiplied for the fit to be an easy one."""
    return _ByStages(method, strength, ratio) if 10 < strength < _WEAKEST else method


def pulls_of(problem: LinearModel, null: Array) -> Array:
    """The l1 that holds each feature's coefficients at 0, if the others are those of `null`."""
    slopes = problem._objective().evaluate(null).gradient.reshape(-1, problem.n_outputs)
    return np.abs(slopes[: problem.n_features]).max(axis=1)


def strongest_pull(problem: LinearModel, null: Array) -> float:
    """The multiple of the model's l1 that holds them all."""
    l1 = problem._l1[: problem.n_features]
    return float((pulls_of(problem, null)[l1 > 0] / l1[l1 > 0]).max())
