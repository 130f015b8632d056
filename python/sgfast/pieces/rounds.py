"""The kinds of round: the survey that starts a model, plain sums, and the questions of a solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
lazy from scipy.sparse import csr_array

from .._matrix import as_matrix
from .._native import core
from .._validation import Array
from .._variant import variant
from ..losses import Loss, Softmax
from ..problems.linear import LinearModel
from .piece import Digest, Layout, Piece

_DENSE_SPEEDUP = 100  # Of a blocked product over one on scattered memory.
_LARGEST_BORDER = 2e7


class Round[Total](Protocol):
    """A sum over pieces. It must pickle. `add` may use up its arguments."""

    def of(self, piece: Piece) -> Total: ...

    def add(self, first: Total, second: Total) -> Total: ...


class Pieces(ABC):
    """A way to run rounds."""

    @abstractmethod
    def total[Total](self, round_: Round[Total]) -> Total: ...


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Facts:
    """All that a model remembers of its rows. Sums are under the user's weights."""

    layout: Layout = field(default_factory=Layout)
    digest: Digest = field(default_factory=Digest)
    labels: Array = field(default_factory=_nothing)  # The telling values of the user's y.
    targets: Array = field(default_factory=_nothing)  # Those of the core's, on rows with weight.
    pieces: int = 0
    entries: int = 0
    products: float = 0.0  # What a Gram matrix costs, in multiply-adds on scattered memory.
    weight: float = 0.0
    lightest: float = math.inf
    target_sums: Array = field(default_factory=_nothing)  # The sum of y, or each class's weight.
    offset_sum: Any = 0.0
    largest_offset: float = 0.0
    columns: Any = None  # Their compiled moments.
    exclusive_starts: Any = 0  # See the core's. Infinite for rows that are not those of a wide table.

    @cached_property
    def levels(self) -> range:
        """The longest category, if it is worth eliminating from a factor."""
        width = self.layout.features or 1
        sizes = np.arange(1, width + 1) - self.exclusive_starts
        size, end = int(max(sizes.max(), 0)), int(sizes.argmax()) + 1
        is_worth_it = width / 4 < size < width and size * (width - size) < _LARGEST_BORDER
        return range(end - size, end) if is_worth_it else range(0)


@dataclass(frozen=True)
class Survey:
    loss: Loss

    def of(self, piece: Piece) -> Facts:
        facts = Facts(piece.layout, piece.digest, self._telling(piece.labels))
        if (model := piece.model) is None:
            return facts
        weights = np.ones(model.n_samples) if model._weights is None else model._weights * model._total_weight
        design = model._design()
        is_table = design.is_sparse and design.row_length <= 100 and 1000 < model.n_features <= 2**18
        if isinstance(self.loss, Softmax):
            target_sums: Any = np.bincount(model._y.astype(np.intp), weights)
        else:
            target_sums = np.einsum("i,i", weights, model._y)[None]
        return replace(
            facts,
            targets=self._telling(model._y),
            pieces=1,
            entries=round(design.rows * design.row_length),
            products=design.rows * design.row_length**2 / 2 / (1 if design.is_sparse else _DENSE_SPEEDUP),
            weight=model._total_weight,
            lightest=float(weights.min()),
            target_sums=target_sums,
            offset_sum=0.0 if model._offset is None else np.einsum("i,i...", weights, model._offset),
            largest_offset=model._largest_offset,
            columns=core.CentredSums(design, weights),
            exclusive_starts=core.exclusive_starts(design) if is_table else math.inf,
        )

    def add(self, first: Facts, second: Facts) -> Facts:
        layout = first.layout.joined(second.layout)
        shorter, longer = sorted((first.target_sums, second.target_sums), key=len)
        has_both = first.columns is not None and second.columns is not None
        return Facts(
            layout=layout,
            digest=first.digest + second.digest,
            labels=self._telling(np.append(first.labels, second.labels)),
            targets=self._telling(np.append(first.targets, second.targets)),
            pieces=first.pieces + second.pieces,
            entries=first.entries + second.entries,
            products=first.products + second.products,
            weight=first.weight + second.weight,
            lightest=min(first.lightest, second.lightest),
            target_sums=np.append(longer[: len(shorter)] + shorter, longer[len(shorter) :]),
            offset_sum=first.offset_sum + second.offset_sum,
            largest_offset=max(first.largest_offset, second.largest_offset),
            columns=first.columns + second.columns if has_both else first.columns or second.columns,
            exclusive_starts=np.maximum(first.exclusive_starts, second.exclusive_starts),
        )

    def _telling(self, y: Array) -> Array:
        """A few values from which a loss learns what it would from all: the extremes, and those about 0."""
        if len(y) == 0:
            return y
        low, high, are_all = core.extremes(y)
        values = np.array(sorted({low, high})) if are_all else np.unique(y)
        if are_all or isinstance(self.loss, Softmax):
            return values
        zero = int(np.searchsorted(values, 0))
        return np.unique(np.concatenate([values[:2], values[max(zero - 1, 0) : zero + 2], values[-2:]]))


@dataclass(frozen=True)
class Whole:
    """What a piece needs to know of the model that it is part of."""

    outputs: int
    intercept: bool
    layout: Layout
    weight: float
    needs_sparse: bool  # Only sparse rows can have a category eliminated.

    def part(self, piece: Piece) -> LinearModel:
        """A piece's model, once it is known to have the shape of the whole."""
        assert piece.model is not None
        self.layout.joined(piece.layout)
        has_new_offset = self.layout.offset_shape is None and piece.layout.offset_shape is not None
        if piece.model.n_outputs > self.outputs or has_new_offset:
            raise ValueError("the data changed: it gave other classes or offsets on a later pass")
        matrix = piece.model._matrix
        if self.needs_sparse and not matrix.is_sparse:
            matrix = as_matrix(csr_array(matrix.values))
        return variant(piece.model, n_outputs=self.outputs, _matrix=matrix)

    def objective(self, part: LinearModel, seed: int, scale: float = 1.0) -> Any:
        """A part's compiled objective, whose weights are `scale` times their share of the whole."""
        share, rows = scale * part._total_weight / self.weight, part.n_samples
        weights = np.full(rows, share / rows) if part._weights is None else share * part._weights
        loss = part.loss._compiled(self.outputs)
        objective = core.LinearObjective(part._design(), loss, part._y, weights, part._offset, seed)
        objective.set_penalty(part._l2, part._l1)
        return objective


@dataclass(frozen=True)
class Sum:
    """Of a number or an array that `term` computes from each part."""

    whole: Whole
    term: Callable[[LinearModel], Any]

    def of(self, piece: Piece) -> Any:
        return 0.0 if piece.model is None else self.term(self.whole.part(piece))

    def add(self, first: Any, second: Any) -> Any:
        return first + second


@dataclass(frozen=True)
class Inquiry:
    """Puts a compiled question to the pieces. The total is their digest and their compiled reply."""

    whole: Whole
    question: Any

    def of(self, piece: Piece) -> tuple[Digest, Any]:
        if piece.model is None:
            return piece.digest, None
        objective = self.whole.objective(self.whole.part(piece), piece.digest.fingerprint)
        return piece.digest, self.question.put_to(objective)

    def add(self, first: tuple[Digest, Any], second: tuple[Digest, Any]) -> tuple[Digest, Any]:
        digest = first[0] + second[0]
        if first[1] is None or second[1] is None:
            return digest, first[1] or second[1]
        self.question.add(first[1], second[1], self.whole.intercept)
        return digest, first[1]
