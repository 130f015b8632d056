"""The two sides of each split, without copies of X."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._scatter import Scatter
from ..problems import LinearModel


@dataclass(frozen=True)
class Fold:
    """Views of the rows on either side of a split."""

    train: LinearModel
    test: LinearModel
    test_rows: Any  # In the user's X.
    train_scatter: Scatter | None = None
    test_scatter: Scatter | None = None


def folds_of(whole: LinearModel, splits: list[Any], has_scatter: bool) -> Iterator[Fold]:
    every_row = places = np.arange(whole._matrix.shape[0])
    if whole._rows is not None:  # Rows of weight 0 have left the model.
        places = np.full(len(every_row), -1)
        places[whole._rows] = np.arange(whole.n_samples)

    def kept(side: Any) -> Any:
        chosen = places[side]
        chosen = chosen if whole._rows is None else chosen[chosen >= 0]
        if len(chosen) == 0:
            raise ValueError("a split of cv has no row of positive weight on one of its sides")
        return chosen

    sides = [(kept(train), kept(test)) for train, test in splits]
    scatters = _fold_scatters(whole, sides) if has_scatter else [(None, None)] * len(sides)
    for (train, test), split, pair in zip(sides, splits, scatters, strict=True):
        held_out = whole._with_rows(test)._with_penalty(0.0, 0.0)
        yield Fold(whole._with_rows(train), held_out, every_row[split[1]], *pair)


def _fold_scatters(whole: LinearModel, sides: list[tuple[Any, Any]]) -> Iterator[tuple[Scatter, Scatter]]:
    """The scatters of each split's two sides. For K-fold splits, they cost one visit to each row in all."""
    origin = Scatter.origin_for(whole)

    def scatter_of(rows: Any) -> Scatter:
        return Scatter.of(whole._with_rows(rows), origin)

    def is_partition(parts: Any) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=whole.n_samples) == 1).all())

    tests: Iterable[Scatter] = (scatter_of(test) for _, test in sides)
    if len(sides) <= 10 and is_partition([test for _, test in sides]):
        tests = list(tests)
        total = sum(tests[1:], tests[0])
    else:
        total = Scatter.of(whole, origin)
    for pair, test in zip(sides, tests, strict=True):
        yield total - test if is_partition(pair) else scatter_of(pair[0]), test
