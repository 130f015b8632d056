"""When to try `SDCA` first, and for how many passes a digit. The numbers are fits to measurements."""

import math

import numpy as np

from .._native import core
from ..losses import hinge, logistic, squared, squared_hinge
from ..methods import SDCA
from ..methods.dual import overflows_dual
from ..problems import LinearModel
from ..problems.costs import Costs
from ..runs import DEFAULT_TOL, Settings
from .symptoms import Symptoms

DIGITS = 6  # A method may spend what its successor would cost, spread over about this many digits.
SPARSE_DUAL_PASSES = 25  # About what a whole fit costs on wide sparse data.


def may_use_dual(problem: LinearModel, settings: Settings) -> bool:
    """It counts each row that it visits as an update, so a `max_iter` meant for iterations rules it out."""
    is_allowed = settings.x0 is None and settings.most_updates >= problem.n_samples
    return is_allowed and all(map(problem._has, SDCA.needs)) and not overflows_dual(problem)


def has_free_rows(problem: LinearModel) -> bool:
    """So few that each can meet a margin almost apart from the others, however weak the penalty."""
    return problem.n_samples <= 1.7 * problem.n_features


def dual_patience(problem: LinearModel, settings: Settings, costs: Costs, symptoms: Symptoms) -> float:
    """0 where it is not worth a try."""
    if not may_use_dual(problem, settings):
        return 0
    rows, features, is_sparse = problem.n_samples, problem.n_features, problem._matrix.is_sparse
    weakness, factor_cost = symptoms.weakness, costs.best_factor[0]
    # Its ties hold the heaviest columns, whose part of the duality gap then falls last.
    if weakness > 1e6 and is_sparse and symptoms.has_huge_entries:
        return 0
    if problem.loss in (hinge, squared_hinge) and has_free_rows(problem):
        if is_sparse or symptoms.seems_uncorrelated:
            return 240 if problem.loss == hinge else 120 if weakness > 100 or features > 5 * rows else 15
        return 70 if problem.loss == hinge else 15

    rows_barely_overlap = is_sparse and features > 2 * rows
    if not (costs.favours_diagonal or (rows_barely_overlap and factor_cost > SPARSE_DUAL_PASSES)):
        # It gains from two threads at most, and a factor from all.
        passes = _expected_passes(problem, weakness, settings) * math.sqrt(max(core.thread_limit() / 2, 1))
        if problem.loss == hinge:  # The alternative builds a factor or two for each of a dozen problems.
            return 60 if passes < 40 + 8 * factor_cost + 4 * costs.trifle else 0
        if problem.loss == squared_hinge:  # Each change of support outdates the factor.
            factor_cost *= 2
        return factor_cost / DIGITS if passes < factor_cost else 0

    weakest = 1e9 if factor_cost >= 1000 else 1e7 if rows_barely_overlap else 1e5
    if weakness > weakest or (weakness > 100 and symptoms.has_huge_entries):
        return 0
    if problem.loss == hinge:
        return 60
    if problem.loss != squared:  # Most rows end far on the right side, and need few visits.
        return 5 + 6 * math.log10(1 + weakness)
    if rows_barely_overlap:
        return min(5 + math.sqrt(weakness), 40)
    if weakness >= 100:
        return 0
    # On wide data, a weak penalty slows conjugate gradients about as much.
    return 5 + math.sqrt(weakness) if features > rows else 5


def _expected_passes(problem: LinearModel, weakness: float, settings: Settings) -> float:
    """On tall data. Where one class is rare, few rows stay in play."""
    digits = -math.log10(min(max(settings.tol or DEFAULT_TOL, DEFAULT_TOL), 1e-2))
    if problem.loss in (logistic, hinge, squared_hinge):
        share = np.count_nonzero(problem._y > 0) / problem.n_samples
        weakness *= max(4 * share * (1 - share), 0.1)
    if problem.loss == hinge:
        return 2 * digits + min(weakness, weakness**0.6) * digits**3 / 6
    effort = 2 if problem.loss == squared else 1.5 if problem.n_outputs > 1 else 1
    return effort * digits * (1 + 1.7 * math.cbrt(weakness))
