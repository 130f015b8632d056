"""The linear model whose rows are reached through rounds."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._native import core
from .._threads import using_threads
from .._validation import Array
from ..losses import Loss, Softmax
from ..problems.base import Trait
from ..problems.linear import LinearModel
from .dask_input import dask_pieces
from .piece import Reader
from .rounds import Inquiry, Pieces, Sum, Survey, Whole
from .stream import Stream
lazy from ..methods import Method
lazy from ..runs import Run, Settings
lazy from .choice import automatic_run, best_preconditioner, run_of


class PiecewiseModel(LinearModel):
    """What `LinearModel.from_chunks` returns, and `LinearModel` for Dask input."""

    # See PiecewiseObjective::expect.
    _expected = core.Approximation.NONE, False, 1.0

    def _load(self, X: Any, y: Any, sample_weight: Any, offset: Any, l2: Any, l1: Any) -> None:
        self._survey(dask_pieces(Reader(self.loss, self.intercept), X, y, sample_weight, offset), l2, l1)

    @classmethod
    def _from_source(
        cls, source: Callable[[], Any], loss: str | Loss, l2: Any, l1: Any, intercept: bool
    ) -> Self:
        model = cls.__new__(cls)
        model._set_loss(loss, intercept)
        model._survey(Stream(source, Reader(model.loss, model.intercept)), l2, l1)
        return model

    def _survey(self, pieces: Pieces, l2: Any, l1: Any) -> None:
        """One round checks every piece, and learns all that the model will know without another."""
        self.n_features = max(np.size(l2), np.size(l1))
        self._set_penalty(l2, l1)  # A bad penalty is refused before the data is read.
        with using_threads():
            facts = pieces.total(Survey(self.loss))
        if facts.layout.features is None:
            raise ValueError("the data is empty: no piece has any rows")
        if facts.weight == 0:
            raise ValueError("sample_weight must not be zero in every row")
        self._pieces, self._facts = pieces, facts
        self.n_samples, self.n_features = facts.digest.rows, facts.layout.features
        self._total_weight = facts.weight
        self._set_penalty(l2, l1)
        self._check_weights()

        # Class numbers were checked piece by piece, but two pieces can code two classes differently.
        is_softmax = isinstance(self.loss, Softmax)
        try:
            self.n_outputs = self.loss._outputs(
                facts.labels if is_softmax else self.loss._targets(facts.labels)
            )
        except ValueError:
            raise ValueError(
                f"the pieces code y in different ways, such as 0/1 and -1/+1: it includes {facts.labels}"
            ) from None
        if facts.layout.offset_shape not in (None, (self.n_outputs,) if is_softmax else ()):
            raise ValueError(f"offset must have a column for each of the {self.n_outputs} classes")
        self._y = facts.targets
        self._whole = Whole(self.n_outputs, self.intercept, facts.layout, facts.weight, bool(facts.levels))

    def __repr__(self) -> str:
        shape = f"{self.n_samples} x {self.n_features} in {self._facts.pieces} pieces"
        return f"LinearModel({shape}, loss={self.loss})"

    def _compressed(self) -> Self:
        return self

    def _has(self, trait: Trait) -> bool:
        if trait is Trait.SAMPLES:
            return isinstance(self._pieces, Stream)
        return trait not in (Trait.LINEAR, Trait.ROWS) and super()._has(trait)

    def _objective(self, settings: Settings | None = None) -> Any:
        loss = self.loss._compiled(self.n_outputs)
        objective = core.PiecewiseObjective(self._ask, self._facts.columns, self.intercept, loss)
        objective.set_penalty(self._l2, self._l1)
        objective.eliminate(self._facts.levels.start, self._facts.levels.stop)
        objective.expect(*self._expected)
        return objective

    def _ask(self, question: Any) -> Any:
        digest, reply = self._pieces.total(Inquiry(self._whole, question))
        digest.require(self._facts.digest)
        return reply

    @property
    def _row_length(self) -> float:
        return self._facts.entries / self.n_samples

    def _typical_entries(self, shift: Array) -> Array:
        def squares_and_sizes(part: LinearModel) -> Array:
            moments = part._objective().moments()
            squares = part._total_weight * (moments.spread + (moments.mean - shift) ** 2)
            return np.array([squares, _ratio(squares, part._typical_entries(shift))])

        return _ratio(*self._pieces.total(Sum(self._whole, squares_and_sizes)))

    def _mean_squared_slope(self, x: Array) -> float:
        squares = Sum(self._whole, lambda part: part.n_samples * part._mean_squared_slope(x))
        return self._pieces.total(squares) / self.n_samples

    def _best_constant(self) -> Any:
        facts = self._facts
        means, offset = facts.target_sums / facts.weight, facts.offset_sum / facts.weight
        if isinstance(self.loss, Softmax):
            shares = np.pad(means, (0, self.n_outputs - len(means)))
            guess = self.loss._intercept(np.arange(self.n_outputs, dtype=np.float64), shares, None)
            return guess - offset + np.mean(offset)
        return self.loss._intercept(means, None, np.array([offset]))

    @property
    def _lightest_weight(self) -> float:
        return self._facts.lightest / self._facts.weight

    @property
    def _has_offset(self) -> bool:
        return self._facts.layout.offset_shape is not None

    @property
    def _largest_offset(self) -> float:
        return self._facts.largest_offset

    def _automatic_run(self, settings: Settings) -> Run:
        return automatic_run(self, settings)

    def _best_preconditioner(self) -> str:
        return best_preconditioner(self)

    def _run_of(self, method: Method, settings: Settings) -> Run:
        return run_of(self, method, settings)


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
