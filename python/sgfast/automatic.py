"""The automatic choice of method for a linear model."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ._validation import Array
from .losses import Softmax, hinge, logistic, squared, squared_hinge
from .methods import LBFGS, SDCA, AugmentedLagrangian, Method, Newton, NewtonCG, ProxNewton, general
from .methods.curvature import wants_every_digit
from .problems import LinearModel
from .problems.base import Trait
from .problems.costs import LARGEST_FACTOR, Costs
from .result import Status
from .runs import DEFAULT_TOL, Answer, Run, Settings, Verdict
from .runs.base import CONVERGED

type Plan = Iterator[tuple[Method, float]]

_DIGITS = 6  # A method may spend what its successor would cost, spread over about this many digits.
_FAIR_PASSES = 40  # For each digit, with a diagonal that suits the data.
_PILOT_SHARE = 16


def candidates(problem: LinearModel, settings: Settings) -> Plan:
    """The methods to try in turn, each with the passes it may take before the next takes over.

    A method gets as many again for each digit that it gains.
    """
    if problem.loss == hinge:
        if _may_use_dual(problem, settings):
            weakness = _weakness(problem)
            if _has_few_supports(problem, weakness):
                yield SDCA(), 240
            elif _hinge_suits_dual_ascent(problem, weakness, settings):
                yield SDCA(), 60
        yield AugmentedLagrangian(), math.inf
    if problem._has_l1:
        yield ProxNewton(), math.inf

    costs = Costs(problem)
    # Rows beyond the margin add nothing to the Hessian, and any factor is soon out of date.
    is_cheap = costs.newton < (6 if problem.loss == squared_hinge and problem._matrix.is_sparse else 2)
    if is_cheap and costs.has_few_rows:
        yield LBFGS("kernel"), _FAIR_PASSES
    if is_cheap or (wants_every_digit(problem, settings) and costs.best_factor[0] < math.inf):
        yield Newton(), math.inf
    factor_cost, factor = costs.best_factor
    may_use_dual = _may_use_dual(problem, settings)
    if costs.favours_diagonal:
        is_tall = problem.n_samples > 5 * problem.n_features
        weakness = _weakness(problem) if problem._is_ridge and not is_tall else math.inf
        if problem._is_ridge and (is_tall or weakness < (0.002 if may_use_dual else 0.3)):
            yield LBFGS("diagonal"), 5
        elif may_use_dual and _has_few_supports(problem, weakness):
            yield SDCA(), 120
        elif may_use_dual and _suits_dual_ascent(problem, weakness):
            yield SDCA(), _dual_patience(problem, weakness)
        patience = factor_cost / _DIGITS
        by_products = NewtonCG("diagonal", max_cg=round(min(max(patience, 20), 1000)))
        if problem._is_ridge and patience > _FAIR_PASSES and _has_heavy_rows(problem):
            yield by_products, _FAIR_PASSES
            yield LBFGS("rows", memory=5), min(patience, 5 * _FAIR_PASSES)
        yield by_products, patience
    elif may_use_dual and _dual_passes(problem, _weakness(problem), settings) < 2 * factor_cost - 10:
        yield SDCA(), factor_cost / _DIGITS
    yield LBFGS(factor), 30 + factor_cost + (costs.newton if factor == "sampled" else math.inf)
    yield Newton(), math.inf


def _may_use_dual(problem: LinearModel, settings: Settings) -> bool:
    return settings.x0 is None and all(map(problem._has, SDCA.needs))


def _weakness(problem: LinearModel) -> float:
    """A row's curvature beside the penalty of all the rows. Dual ascent slows as it grows."""
    curvature = 0.2 if problem.loss == logistic else 1.0
    return curvature * _row_norm(problem) / (problem.n_samples * float(np.min(problem.l2)))


def _dual_passes(problem: LinearModel, weakness: float, settings: Settings) -> float:
    """A fit to measurements on tall data. Where one class is rare, few rows stay in play."""
    digits = -math.log10(min(max(settings.tol or DEFAULT_TOL, DEFAULT_TOL), 1e-2))
    if problem.loss in (logistic, hinge, squared_hinge):
        share = np.count_nonzero(problem._y > 0) / problem.n_samples
        weakness *= max(4 * share * (1 - share), 0.1)
    if problem.loss == hinge:
        return 2 * digits + weakness * digits**3 / 6
    return digits * (1 + 3 * math.sqrt(weakness)) * (1 if problem.n_outputs == 1 else 3.5)


def _dual_patience(problem: LinearModel, weakness: float) -> float:
    """On wide data, a weak penalty slows conjugate gradients about as much."""
    is_wide = problem.n_features > problem.n_samples and problem.n_outputs == 1
    return min(5 + math.sqrt(weakness), 25) if is_wide else 5


def _suits_dual_ascent(problem: LinearModel, weakness: float) -> bool:
    """It needs rows that are short beside the penalty, or so few and sparse that they barely overlap."""
    if problem.loss == logistic and _is_likely_separable(problem, weakness):
        return True
    is_wide = problem._matrix.is_sparse and problem.n_features > 5 * problem.n_samples
    return weakness < (1e12 if is_wide else 100)


def _hinge_suits_dual_ascent(problem: LinearModel, weakness: float, settings: Settings) -> bool:
    """The alternative is a series of smooth problems, which on tall data each build a factor or two."""
    costs = Costs(problem)
    if problem.n_samples <= problem.n_features or costs.favours_diagonal:
        return _suits_dual_ascent(problem, weakness)
    return _dual_passes(problem, weakness, settings) < 30 + 4 * costs.best_factor[0]


def _is_likely_separable(problem: LinearModel, weakness: float) -> bool:
    """Wide sparse data that no factor fits. Most rows end far on the right side, and need few visits."""
    is_wide = problem._matrix.is_sparse and LARGEST_FACTOR < problem.n_samples < problem.n_features
    return is_wide and weakness < 1e5


def _has_few_supports(problem: LinearModel, weakness: float) -> bool:
    is_sharp = weakness > 100 or problem.n_features > 5 * problem.n_samples
    has_margin = problem.loss == hinge or (problem.loss == squared_hinge and is_sharp)
    return has_margin and _is_likely_separable(problem, weakness)


def _has_heavy_rows(problem: LinearModel) -> bool:
    """Far longer than the rest, as among documents. Under a saturating loss they cut Newton steps short."""
    starts = problem._matrix.starts
    if starts is None or not (problem.loss == logistic or isinstance(problem.loss, Softmax)):
        return False
    return bool(np.diff(starts).std() > 0.5 * problem._row_length)


def _row_norm(problem: LinearModel) -> float:
    """The mean of |x|^2 over the rows, from a sample. An intercept lets dense rows be centred."""
    values = problem._matrix.values
    if problem._matrix.is_sparse:
        sample = values[:: values.size // 2000 | 1].astype(np.float64)
    else:
        sample = values[:: len(values) // 32 | 1, :: problem.n_features // 64 | 1].astype(np.float64)
        sample -= problem.intercept * sample.mean(axis=0)
    return float(np.square(sample).sum()) / max(sample.size, 1) * problem._row_length


def _deserves_pilot(problem: LinearModel) -> bool:
    """Tall, dense and not quadratic. In sparse data, a fraction of the rows would miss the rare columns."""
    is_tall = problem.n_samples > 20_000 + 200 * _PILOT_SHARE * problem.size
    is_curved = problem.loss.is_smooth and problem.loss != squared
    return is_tall and is_curved and problem._has(Trait.LINEAR) and not problem._matrix.is_sparse


class _AutomaticRun(Run):
    """Hands over to the next candidate when one stalls or runs out of passes."""

    problem: LinearModel

    def __init__(
        self, problem: LinearModel, method: Method, settings: Settings, patience: float, rest: Plan
    ) -> None:
        self._patience, self._candidates = patience, rest
        super().__init__(problem, method, settings)
        self._done = 0, 0.0  # The updates and passes of earlier candidates.
        if settings.x0 is None and _deserves_pilot(problem):
            settings = replace(settings, x0=self._pilot_fit())
        self._begin(method, settings)

    def _pilot_fit(self) -> Array | None:
        """A start from a fraction of the rows, which leaves only the last Newton steps to take on all."""
        rows = np.arange(0, self.problem.n_samples - _PILOT_SHARE, _PILOT_SHARE)
        rows += rows // _PILOT_SHARE % 13  # Out of step with any period in the data.
        pilot = automatic_run(self.problem._with_rows(rows), replace(self.settings, tol=1e-4))
        while pilot.verdict is None and pilot.updates < 12:
            pilot.advance(1, math.inf)
        self._done = 0, pilot.passes / _PILOT_SHARE
        return pilot.x if pilot.verdict is CONVERGED else None

    def _begin(self, method: Method, settings: Settings) -> None:
        self.current = self.problem._run_of(method, settings)
        self.method, self.epoch_updates = self.current.method, self.current.epoch_updates

    @property
    def x(self) -> Array:
        return self.current.x

    @property
    def updates(self) -> int:
        return self._done[0] + self.current.updates

    @property
    def passes(self) -> float:
        return self._done[1] + self.current.passes

    def default_budget(self) -> tuple[float, float]:
        updates, passes = self.current.default_budget()
        return self._done[0] + updates, self._done[1] + passes

    def known(self) -> tuple[float, float] | None:
        return self.current.known()

    def advance(self, max_updates: int, max_passes: float) -> None:
        current = self.current
        current.advance(max_updates, max_passes)
        self.verdict = current.verdict
        is_slow = (
            self.verdict is None
            and current.passes > self._patience * (1 + current.digits)
            and current.known() is not None
        )
        has_stalled = self.verdict is not None and self.verdict.status is Status.STALLED
        if self._patience < math.inf and (is_slow or has_stalled):
            method, self._patience = next(self._candidates)
            self._done = self.updates, self.passes
            self._begin(method, replace(self.settings, x0=self.x))
            self.verdict = None

    def finish(self, verdict: Verdict) -> Answer:
        return self.current.finish(verdict)


def automatic_run(problem: LinearModel, settings: Settings, plan: Plan | None = None) -> Run:
    if not problem.loss.is_convex and not problem._has_l1:
        return general.automatic_run(problem, settings)
    plan = plan or candidates(problem, settings)
    method, patience = next(plan)
    if patience == math.inf and not _deserves_pilot(problem):
        return problem._run_of(method, settings)
    return _AutomaticRun(problem, method, settings, patience, plan)
