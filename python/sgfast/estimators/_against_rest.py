"""Several classes, each against the rest, as one model. A sparse row is then read once for them all."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._native import core
from .._validation import Array
from ..losses import Loss
from ..result import Result

_LARGEST_GROUP = 16


@dataclass(frozen=True)
class AgainstRest(Loss):
    """The sum of a two-class loss over some `classes`, for a y of class numbers. It serves SGD only."""

    binary: Loss
    classes: range

    is_smooth = False

    @property
    def _per_output(self) -> Loss:
        return self.binary

    def _compiled(self, outputs: int) -> Any:
        binary, classes = self.binary._compiled(1), self.classes
        return core.against_rest_loss(binary, self._other_target, classes.start, classes.stop)

    def _outputs(self, y: Array) -> int:
        return len(self.classes)

    def _intercept(self, y: Array, weights: Array | None, offset: Array | None) -> Any:
        totals = np.bincount(y.astype(np.intp), weights, self.classes.stop)
        targets, shares = np.array([self._other_target, 1.0]), totals[self.classes] / totals.sum()
        return [self.binary._intercept(targets, np.array([1 - share, share]), None) for share in shares]

    @property
    def _other_target(self) -> float:
        return self.binary._targets(np.array([-1.0]))[0]


def class_groups(count: int) -> list[range]:
    """Of nearly equal size. They do not depend on the threads, so neither does the fit."""
    groups = -(-count // _LARGEST_GROUP)
    return [range(*ends) for ends in pairwise(count * k // groups for k in range(groups + 1))]


def by_class(results: list[Result], columns: int) -> list[Result]:
    """A result for each output, from those of groups whose tables have a row for each of the `columns`."""
    return [replace(result, x=x) for result in results for x in result.x.reshape(columns, -1).T.copy()]
