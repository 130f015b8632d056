"""Which method suits a model in pieces, where rounds are the cost, and how each is started on it."""

import math
from collections.abc import Iterator

from .. import automatic
from .._native import core
from .._variant import variant
from ..methods import LBFGS, Method, Newton, NewtonCG, ProxNewton
from ..methods.curvature import wants_every_digit
from ..methods.preconditioners import KINDS, is_named
from ..methods.stochastic import StochasticMethod
from ..problems.base import Trait
from ..problems.costs import LARGEST_FACTOR
from ..runs import Run, Settings, Verdict
from ..runs.batch import BatchRun
from .model import PiecewiseModel
from .stochastic import stream_run

# Costs are in multiply-adds on scattered memory.
_ENTRY_COST = 4  # To read, check and multiply one.
_ROW_COST = 8  # To evaluate its loss.
_PIECE_COST = 2e5
_FACTOR_COST = 1 / 150  # Times the width cubed: Cholesky works on dense blocks in cache.
_LARGEST_COUPLED = 2000  # Parameters.


def _gram_in_rounds(problem: PiecewiseModel, width: int, grams: float = 1, levels: int = 0) -> float:
    """The cost of summing and factoring a matrix that takes some Gram matrices of the data to fill."""
    facts = problem._facts
    one_round = _ENTRY_COST * facts.entries + _ROW_COST * problem.n_samples + _PIECE_COST * facts.pieces
    return (
        grams * facts.products + (2 * facts.pieces + _FACTOR_COST * width) * width * (width + levels)
    ) / one_round


def _factor_in_rounds(problem: PiecewiseModel) -> float:
    """For a factor of each output's block of the Hessian. It is infinite for wide data."""
    levels = len(problem._facts.levels)
    width = problem.n_features + problem.intercept - levels
    is_wide = width**2 * problem.n_outputs > LARGEST_FACTOR**2 or width > max(1000, 2 * problem.n_samples)
    return math.inf if is_wide else problem.n_outputs * _gram_in_rounds(problem, width, levels=levels)


def best_preconditioner(problem: PiecewiseModel) -> str:
    classes = problem.n_outputs
    if _factor_in_rounds(problem) > 30:
        return "diagonal"
    is_coupling_cheap = (
        problem.size <= _LARGEST_COUPLED and _gram_in_rounds(problem, problem.size, math.comb(classes, 2)) < 4
    )
    return "cholesky" if classes == 1 or is_coupling_cheap else "sampled"


def _candidates(problem: PiecewiseModel, settings: Settings) -> Iterator[tuple[Method, float]]:
    """The methods to try in turn, each with the rounds it may take before the next takes over.

    With a fresh factor, L-BFGS is Newton's method, but with a line search that seldom needs a second trial.
    """
    if problem._has_l1:
        yield ProxNewton(), math.inf
    factor, best = _factor_in_rounds(problem), best_preconditioner(problem)
    if wants_every_digit(problem, settings) and factor < math.inf:
        yield Newton(), math.inf
    if best == "diagonal":
        yield LBFGS("diagonal", memory=20), min(100 + 5 * factor, 500)
        if factor == math.inf:
            yield NewtonCG("diagonal"), math.inf
    if problem.n_outputs > 1 and best != "cholesky":
        yield LBFGS("sampled"), 200 if problem.size <= LARGEST_FACTOR else math.inf
    yield LBFGS("cholesky"), 200
    yield Newton(), math.inf


def automatic_run(problem: PiecewiseModel, settings: Settings) -> Run:
    if not problem.loss.is_smooth:
        advice = "SGD()" if problem._has(Trait.SAMPLES) else "data held in memory"
        raise ValueError(
            f"data in pieces needs a smooth loss, such as squared_hinge; for {problem.loss}, use {advice}"
        )
    return automatic.automatic_run(problem, settings, _candidates(problem, settings))


def run_of(problem: PiecewiseModel, method: Method, settings: Settings) -> Run:
    if isinstance(method, StochasticMethod):
        return stream_run(problem, method, settings)
    problem = variant(problem)
    if isinstance(method, Newton):
        problem._expected = KINDS["cholesky"], True, 1.0
        if wants_every_digit(problem, settings):
            objective = problem._objective(settings)
            solver = core.Newton(objective, problem._start(settings))
            return _RefiningRun(problem, method, settings, objective, solver)
    elif isinstance(method, LBFGS | NewtonCG) and is_named(kind := method.preconditioner, "auto", *KINDS):
        kind = best_preconditioner(problem) if kind == "auto" else kind
        is_always = kind == "cholesky" and _factor_in_rounds(problem) < 0.5
        problem._expected = KINDS[kind], is_always, _early_fraction(problem)
    return method._run(problem, settings)


def _early_fraction(problem: PiecewiseModel) -> float:
    """Enough rows for a good step, and as many more as cost little beside reading them."""
    facts = problem._facts
    affordable = _ENTRY_COST * facts.entries / (6 * problem.n_outputs * facts.products + 1)
    fraction = max(20 * problem.n_features / problem.n_samples, affordable)
    return fraction if fraction < 0.5 and not facts.levels else 1.0


class _RefiningRun(BatchRun):
    """Two more steps with the same factor win back the digits that the normal equations lose."""

    def _judge(self) -> Verdict | None:
        return super()._judge() if self.updates >= 3 else None
