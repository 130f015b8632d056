"""One model fitted at a series of penalty strengths, each fit starting from the one before."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ._driver import check_method, drive
from ._limits import Limits
from ._native import core
from ._scatter import Scatter, ScatterPath
from ._threads import checked_threads, using_threads
from ._validation import LARGEST, Array, finite_array, integer, number, refuse_rows
from ._watcher import Watcher
from .automatic import starts_with_dual
from .automatic.stages import strongest_pull
from .losses import hinge, squared
from .methods import LBFGS, Method, Newton, ProxNewton
from .methods.preconditioners import is_named
from .methods.sgd import mean_curvature
from .problems import LinearModel
from .problems.base import Trait
from .problems.costs import Costs
from .problems.narrowing import Narrowing
from .problems.row_space import with_row_space
from .result import History, Result, Status
from .runs import DEFAULT_TOL, Run, Settings
from .runs.batch import BatchRun

_WIDEST_SCATTER = 3000
_MOST_SPARE_SUMS = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The fits along a path. The first axis of each field follows `strengths`."""

    strengths: Array
    coef: Array  # (strengths, d), or (strengths, K, d) for softmax.
    intercept: Array
    results: list[Result]

    @property
    def converged(self) -> bool:
        return all(result.converged for result in self.results)

    def __len__(self) -> int:
        return len(self.strengths)

    def __repr__(self) -> str:
        return (
            f"Path({len(self)} strengths from {self.strengths[0]:.3g} to {self.strengths[-1]:.3g}, "
            f"converged={self.converged}, elapsed={sum(result.elapsed for result in self.results):.3g} s)"
        )

    def plot(self, ax: Any = None, names: Any = None) -> Any:
        """Draw each coefficient that leaves 0 against the strength, and return the axes.

        Given the features' `names`, a legend shows the ten largest.
        """
        import matplotlib.pyplot as plt

        features = self.coef.shape[-1]
        if names is not None and len(names) != features:
            raise ValueError(f"names must have one entry for each of {features} features, not {len(names)}")
        order = np.argsort(self.strengths)
        curves = self.coef.reshape(len(self), -1)[order]
        sizes = np.abs(curves).max(axis=0)
        shown = np.argsort(-sizes)[: min(np.count_nonzero(sizes), 1000)]
        ax = ax or plt.subplots()[1]
        lines = ax.plot(self.strengths[order], curves[:, shown], linewidth=1)
        ax.set(xscale="log", xlabel="penalty strength", ylabel="coefficient")
        if names is not None:
            labels = [str(list(names)[j % features]).replace("$", r"\$") for j in shown[:10]]
            ax.legend(lines[:10], labels, fontsize="small")
        return ax


def path(
    problem: LinearModel,
    strengths: Any = 50,
    method: Method | None = None,
    *,
    ratio: float | None = None,
    tol: float | None = None,
    max_time: float | None = None,
    seed: int = 0,
    n_threads: int | None = None,
) -> Path:
    """Minimise `problem` with its `l1` and `l2` multiplied by each of `strengths` in turn.

    >>> lasso = path(LinearModel(X, y, loss="squared", l1=1.0))

    Args:
        strengths: The multipliers, best given from strong to weak. Or how many of them to space
            geometrically, starting where the penalty holds the coefficients at 0.
        ratio: The last of those over the first: by default 1e-3 with l1, and 1e-8 without.
        tol, max_time: For each fit, as in `minimize`.
    """
    if not isinstance(problem, LinearModel):
        raise TypeError(f"problem must be a LinearModel, not {type(problem).__name__}")
    if method is not None:
        check_method(method)
    if problem._is_unpenalised:
        raise ValueError("a path scales the problem's penalty, so give it one, such as l1=1.0")
    limits = Limits.checked(problem, None, None, max_time)
    settings = Settings.checked(problem, None, tol, seed)

    with using_threads(checked_threads(n_threads)):
        problem = problem._compressed() if method is None else problem
        strengths = strength_grid(problem, strengths, ratio)
        has_scatter = method is None and suits_scatter(problem, len(strengths))
        solved = scatter_path(problem, strengths, Scatter.of(problem), settings) if has_scatter else None
        results = list(fits_along(problem, strengths, method, settings, limits, solved))
    coef, intercept = zip(*(problem.split(result.x) for result in results), strict=True)
    return Path(strengths, np.array(coef), np.array(intercept), results)


def strength_grid(
    problem: LinearModel, strengths: Any, ratio: float | None, name: str = "strengths"
) -> Array:
    if isinstance(strengths, Integral):
        count = integer(name, strengths, most=10**6)
        last = (1e-3 if problem._has_l1 else 1e-8) if ratio is None else number("ratio", ratio, strict=True)
        return (_strongest(problem) or 1e-15) * np.geomspace(1, last, count)
    values = finite_array(name, strengths, None, "entry").copy()
    refuse_rows(name, values, values < 0, "nonnegative", "entry")
    if len(values) == 0:
        raise ValueError(f"{name} is empty")
    return values


def _strongest(problem: LinearModel) -> float:
    """The least strength at which l1 holds every coefficient at 0, or one at which l2 dwarfs the loss."""
    objective, null = problem._objective(), problem._start(Settings())
    if not problem._has_l1:
        l2 = problem._l2[: problem.n_features]
        return (
            10
            * mean_curvature(objective, null)
            * float((objective.moments().spread[l2 > 0] / l2[l2 > 0]).sum())
        )

    l1 = problem._l1[: problem.n_features]
    is_held = l1 > 0
    margin = 1e-10  # For the error in `null`, which could free the first coefficient.
    if problem.loss == hinge:  # It has no one gradient there, but no row's slope exceeds 1.
        moments = objective.moments()
        pulls = np.sqrt(moments.spread + (not problem.intercept) * moments.mean**2)
        return float((pulls[is_held] / l1[is_held]).max()) * (1 + margin)
    if problem.loss != squared or not is_held.all():
        held = problem._with_penalty(0.0, LARGEST * is_held)
        null, margin = drive(held._automatic_run(Settings(tol=1e-12)), None, Watcher()).x, 1e-5
    return strongest_pull(problem, null) * (1 + margin)


def suits_scatter(problem: LinearModel, fits: int) -> bool:
    """Whether this many least-squares fits are quicker from the sums of products of the columns."""
    if problem.loss != squared or not problem._has(Trait.LINEAR) or problem.n_features > _WIDEST_SCATTER:
        return False
    entries = problem._matrix.values.size * problem.n_samples / problem._matrix.shape[0]
    # Under l1, one factor follows the whole path, which repays sums that outnumber the entries of X.
    l1, l2 = problem._l1.sum(), problem._l2.sum()
    allowance = min(l1 and l1 / (l1 + l2) * fits * (entries + 100_000) / 20, _MOST_SPARE_SUMS)
    return fits > 2 + problem.n_features / 200 and problem.n_features**2 < entries / 2 + allowance


def fits_along(
    problem: LinearModel,
    strengths: Array,
    method: Method | None,
    settings: Settings,
    limits: Limits | None,
    solved: ScatterPath | None = None,
    guide: Array | None = None,
    stop: Callable[[], bool] | None = None,
) -> Iterator[Result]:
    """The fit at each strength.

    Args:
        solved: The first fits, as far as the problem's scatter could stand in for its rows.
        guide: The solutions of a similar problem, such as another fold, at the same strengths.
        stop: Says when to abandon the path.
    """
    if (narrowing := Narrowing.if_worthwhile(problem, method)).matrix is not None:
        guide = None if guide is None else np.array([narrowing.narrow(x) for x in guide])
        fits = fits_along(narrowing.model(problem), strengths, method, settings, limits, None, guide, stop)
        yield from map(narrowing.widened, fits)
        return

    points: list[Array] = []
    if solved is not None:
        points = list(solved.x)
        figures = solved.values.tolist(), solved.gaps.tolist(), solved.rounds.tolist()
        for x, value, gap, rounds in zip(points, *figures, strict=True):
            yield result_from_sums(x, value, gap, rounds, solved.seconds / len(points), ProxNewton())

    if method is None:
        (problem,) = with_row_space([problem], len(strengths) - len(points), settings.tol)
    reusable: BatchRun | None = None
    was_slow = False
    for strength in strengths[len(points) :]:
        run: Run
        if reusable is not None and strength > 0:
            run = reusable
            run.scale_penalty(problem, strength)
            _restart(run, _forecast(problem, strengths, points, guide), points[-1])
        else:
            model = problem._with_penalty(strength * problem.l2, strength * problem.l1)
            chosen, settings = method or _exact_where_cheap(model), replace(settings, x0=None)
            # Dual ascent cannot use a start, and does better without one than a slow rival does with it.
            if points and not (was_slow and chosen is None and starts_with_dual(model, settings)):
                settings = replace(settings, x0=points[-1])
            run = model._automatic_run(settings) if chosen is None else chosen._checked_run(model, settings)
        result = drive(run, limits, Watcher(is_over=stop and (lambda *_: stop())))
        if result.status is Status.STOPPED:
            return
        points.append(result.x)
        yield result
        reusable = _reusable(run) if result.converged and strength > 0 else None
        was_slow = result.n_passes > 5


def scatter_path(problem: LinearModel, strengths: Array, scatter: Scatter, settings: Settings) -> ScatterPath:
    l2, l1 = problem._l2[: problem.n_features], problem._l1[: problem.n_features]
    return scatter.path(strengths, l2, l1, settings.tol or DEFAULT_TOL, problem._is_positive)


def result_from_sums(
    x: Array, value: float, gap: float, rounds: int, seconds: float, method: Method
) -> Result:
    """Of a fit that converged without a run over the rows, and its absolute gap."""
    return Result(
        x=x,
        fun=value,
        status=Status.CONVERGED,
        message="converged, on the sums of products of X",
        gap=gap / value,
        gap_is_bound=False,
        n_iter=rounds,
        n_passes=0.0,
        elapsed=seconds,
        method=method,
        history=History(np.array([rounds]), *np.array([[0.0], [seconds], [value], [np.nan]])),
    )


def _exact_where_cheap(model: LinearModel) -> Method | None:
    """A warm start is already near the optimum, where an exact factor saves the most iterations."""
    if model._is_ridge and all(map(model._has, (Trait.LINEAR, *Newton.needs))):
        return LBFGS("cholesky") if 2 <= Costs(model).newton < 6 else None
    return None


def _forecast(problem: LinearModel, strengths: Array, points: list[Array], guide: Array | None) -> Array:
    """A guess at the solution that follows `points`."""
    k, x = len(points), points[-1]
    if guide is not None:
        guess = np.where(guide[k] == 0, 0.0, x + guide[k] - guide[k - 1])
    elif problem._has_l1 and k > 1 and strengths[k] < strengths[k - 1] < strengths[k - 2]:
        # Such a path is nearly straight.
        rate = (strengths[k - 1] - strengths[k]) / (strengths[k - 2] - strengths[k - 1])
        guess = np.where(x == 0, 0.0, x + min(rate, 1.0) * (x - points[-2]))
    else:
        return x
    has_crossed = (guess * x < 0) & (np.repeat(problem._l1, problem.n_outputs) > 0)
    return np.where(has_crossed, 0.0, guess)


def _reusable(run: Run) -> BatchRun | None:
    """The run at work inside, if its solver holds curvature and copes with any strength."""
    inner = getattr(run, "current", run)
    method = inner.method
    is_factored = isinstance(method, LBFGS) and is_named(method.preconditioner, "sampled", "cholesky")
    return (
        inner
        if type(inner) is BatchRun and (is_factored or isinstance(method, Newton | ProxNewton))
        else None
    )


def _restart(run: BatchRun, guess: Array, last: Array) -> None:
    run.objective.passes, run.verdict = 0, None
    value = run.solver.value
    core.restart_from(run.solver, guess)
    # As the penalty weakens, the last solution itself does no worse than it did.
    if guess is not last and not run.solver.value <= value:
        core.restart_from(run.solver, last)
