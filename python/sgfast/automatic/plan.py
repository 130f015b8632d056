"""The methods to try in turn, each with the passes it may take before the next takes over.

A method gets as many again for each digit that it gains.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..losses import Softmax, hinge, logistic, squared, squared_hinge
from ..methods import LBFGS, SDCA, AugmentedLagrangian, Method, Newton, NewtonCG, ProxNewton
from ..methods.curvature import wants_every_digit
from ..problems import LinearModel
from ..problems.base import Trait
from ..problems.costs import Costs
from ..problems.row_space import row_space_reaches
from ..runs import Run, Settings
from .dual_ascent import DIGITS, dual_patience, has_free_rows, may_use_dual
from .stages import by_stages, may_be_separable, strongest_pull
from .symptoms import STRONG_RIDGE, Symptoms
lazy from ..runs.approach import ApproachRun
lazy from ..runs.reduced import ReducedRun

type Plan = Iterator[tuple[Method, float]]

_FAIR_PASSES = 40  # For each digit, with a diagonal that suits the data.
_FEW_PASSES = 15  # In all. Hardly any fit takes fewer.
_UNTIL_STALLED = 1e100


def candidates(problem: LinearModel, settings: Settings) -> Plan:
    if problem._has_l1:
        yield AugmentedLagrangian() if problem.loss == hinge else _with_l1(problem, settings), math.inf
    costs, symptoms = Costs(problem), Symptoms(problem)
    if costs.row_space < math.inf and row_space_reaches(settings.tol):
        yield from _through_the_rows(problem, settings, costs, symptoms)
    if problem.loss == hinge:
        if patience := dual_patience(problem, settings, costs, symptoms):
            yield SDCA(), patience
        yield AugmentedLagrangian(), math.inf

    # Rows beyond the margin add nothing to the Hessian, and any factor is soon out of date.
    is_cheap = costs.newton < (6 if problem.loss == squared_hinge and problem._matrix.is_sparse else 2)
    if is_cheap:
        yield from _to_a_hard_margin(problem, settings, costs, symptoms)
    if is_cheap and costs.has_few_rows:
        yield LBFGS("kernel"), _FAIR_PASSES
    if is_cheap and problem.n_outputs > 1 and problem._is_ridge:
        # It crawls if some classes' curvature drowns another's, where a factor for each class does not.
        yield Newton(), 40 * (2 + math.comb(problem.n_outputs, 2))
        yield LBFGS("sampled"), 5 * _FAIR_PASSES
    if is_cheap or (wants_every_digit(problem, settings) and costs.best_factor[0] < math.inf):
        yield Newton(), math.inf
    if _has_few_curved_rows(problem) and costs.best_factor[0] < math.inf:
        yield from _by_factors(problem, costs)
    yield from _approach(problem, settings, costs, symptoms)
    if problem._is_ridge:
        yield from _by_cheap_passes(problem, settings, costs, symptoms)
    yield from _to_a_hard_margin(problem, settings, costs, symptoms)
    yield from _by_curvature(problem, costs, symptoms)


def starts_with_dual(problem: LinearModel, settings: Settings) -> bool:
    return may_use_dual(problem, settings) and isinstance(next(candidates(problem, settings))[0], SDCA)


def is_quicker_cold(problem: LinearModel, settings: Settings) -> bool:
    """Dual ascent cannot use `x0`, yet outruns the methods that can, unless little is left to do."""
    if settings.x0 is None or not starts_with_dual(problem, replace(settings, x0=None)):
        return False
    if problem.loss == hinge:
        return True
    point = problem._objective().evaluate(settings.x0)
    slopes = point.gradient.reshape(-1, problem.n_outputs)[: problem.n_features]
    with np.errstate(over="ignore"):
        most_gain = (np.square(slopes).sum(axis=1) / problem.l2).sum() / 2
    return not most_gain < 1e-5 * point.value


def _with_l1(problem: LinearModel, settings: Settings) -> Method:
    """Stages spare it large singular faces, which cost most where they are factored."""
    is_dense, rows_per_column = not problem._matrix.is_sparse, 4 if problem.loss == squared_hinge else 2.5
    if is_dense and may_be_separable(problem, settings, rows_per_column):
        return by_stages(ProxNewton(), strongest_pull(problem, problem._head_start()) / 10, 3)
    return ProxNewton()


class _InRowSpace(Method):
    needs = (Trait.LINEAR, Trait.RIDGE, Trait.NO_L1)

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        return ReducedRun(problem, settings)


def _through_the_rows(problem: LinearModel, settings: Settings, costs: Costs, symptoms: Symptoms) -> Plan:
    is_costly = costs.row_space > _FEW_PASSES and problem._row_space is None
    if is_costly and problem.loss != hinge and symptoms.seems_uncorrelated:
        is_dual = problem.loss in (logistic, squared_hinge) and may_use_dual(problem, settings)
        yield SDCA() if is_dual else NewtonCG("diagonal"), 3 + costs.row_space / DIGITS
    yield _InRowSpace(), _UNTIL_STALLED


@dataclass(frozen=True)
class _UnderStrongerPenalty(Method):
    l2: float
    needs = (Trait.LINEAR, Trait.NO_L1)

    def _run(self, problem: LinearModel, settings: Settings) -> Run:
        return ApproachRun(problem, SDCA(), settings, self.l2)


def _approach(problem: LinearModel, settings: Settings, costs: Costs, symptoms: Symptoms) -> Plan:
    """Without a penalty, a rare word's step is wild, and strands rows where the loss has no curvature."""
    is_like_text = problem._matrix.is_sparse and has_free_rows(problem) and _saturates(problem)
    if not (is_like_text and np.max(problem.l2) * 1e9 < symptoms.row_curvature and costs.favours_diagonal):
        return
    stronger = problem._with_penalty(l2 := symptoms.row_curvature / 3e4, 0.0)
    if dual_patience(stronger, settings, costs, Symptoms(stronger)):
        yield _UnderStrongerPenalty(l2), _UNTIL_STALLED


def _saturates(problem: LinearModel) -> bool:
    return problem.loss == logistic or isinstance(problem.loss, Softmax)


def _by_cheap_passes(problem: LinearModel, settings: Settings, costs: Costs, symptoms: Symptoms) -> Plan:
    """At most one method, for a penalty or columns that promise a quick end without a factor."""
    factor_cost, is_tall = costs.best_factor[0], problem.n_samples > 5 * problem.n_features
    if not may_use_dual(problem, settings):
        strong = 0.3 if costs.favours_diagonal else STRONG_RIDGE
    else:
        strong = STRONG_RIDGE if problem.loss == squared else 0.002
    is_tall_and_sparse = is_tall and costs.favours_diagonal and problem._matrix.is_sparse
    is_strong = symptoms.weakness < strong if factor_cost > _FEW_PASSES else symptoms.is_mostly_penalty
    if is_tall_and_sparse or is_strong:
        yield LBFGS("diagonal"), 5
        return
    patience = dual_patience(problem, settings, costs, symptoms)
    prefers_dual = patience and problem.n_outputs == 1 and has_free_rows(problem)
    if factor_cost > DIGITS and not prefers_dual and symptoms.seems_uncorrelated:
        yield LBFGS("diagonal") if is_tall else NewtonCG("diagonal"), min(8 + factor_cost / 4, _FAIR_PASSES)
    elif patience:
        yield SDCA(), patience


def _to_a_hard_margin(problem: LinearModel, settings: Settings, costs: Costs, symptoms: Symptoms) -> Plan:
    """Only the rows within the margin enter a factor, so a fresh one for each step costs little."""
    if not (problem.loss == squared_hinge and problem._is_ridge and may_be_separable(problem, settings, 20)):
        return
    if symptoms.weakness > 300 and not (problem._matrix.is_sparse and costs.favours_diagonal):
        if problem.n_samples > 3 * problem.n_features and costs.sampled < math.inf and costs.newton > 6:
            yield LBFGS("sampled"), 6  # Enough where the classes overlap.
        if costs.newton < math.inf:
            yield by_stages(Newton(), symptoms.weakness / 30, 6), math.inf
        if costs.kernel < math.inf:
            yield by_stages(LBFGS("kernel"), symptoms.weakness / 30, 6), 10 * _FAIR_PASSES


def _by_curvature(problem: LinearModel, costs: Costs, symptoms: Symptoms) -> Plan:
    if costs.favours_diagonal:
        patience = costs.best_factor[0] / DIGITS
        by_products = NewtonCG("diagonal", max_cg=round(min(max(patience, 20), 1000)))
        # Under a saturating loss, long rows cut Newton steps short.
        if problem._is_ridge and patience > _FAIR_PASSES and _saturates(problem) and symptoms.has_uneven_rows:
            yield by_products, _FAIR_PASSES
            yield LBFGS("rows", memory=5), min(patience, 5 * _FAIR_PASSES)
        yield by_products, patience
    yield from _by_factors(problem, costs)


def _has_few_curved_rows(problem: LinearModel) -> bool:
    """About one for each column, at very unequal weights, which no diagonal can stand in for."""
    is_dense = not problem._matrix.is_sparse
    return problem._is_smoothed_hinge and is_dense and problem.n_samples <= 3 * problem.n_features


def _by_factors(problem: LinearModel, costs: Costs) -> Plan:
    factor_cost, factor = costs.best_factor
    if factor == "kernel" or (costs.kernel < math.inf and not problem._matrix.is_sparse):
        # It crawls or stalls if a few columns drown the rest in the rows' products.
        yield LBFGS("kernel"), 4 * _FAIR_PASSES
        yield NewtonCG("diagonal"), costs.newton / DIGITS if costs.sampled < math.inf else math.inf
    else:
        yield LBFGS("sampled"), 30 + factor_cost + costs.newton
    yield Newton(), math.inf
