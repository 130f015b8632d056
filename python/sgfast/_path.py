"""One model fitted at a series of penalty strengths, each fit starting from the one before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ._driver import Limits, drive
from ._scatter import Scatter, square_root
from ._threads import using_threads
from ._validation import LARGEST, Array, finite_array, integer, number, refuse_rows
from ._watcher import Watcher
from .losses import hinge, squared
from .methods import LBFGS, SDCA, Method, Newton, ProxNewton
from .methods.preconditioners import is_named
from .methods.sgd import mean_curvature
from .problems import LinearModel
from .problems.base import Trait
from .result import Result
from .runs import DEFAULT_TOL, Run, Settings
from .runs.batch import BatchRun

_WIDEST_SCATTER = 3000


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
    if method is not None and not isinstance(method, Method):
        raise TypeError(f"method must be a method object such as Newton(), not {method!r}")
    if problem._is_unpenalised:
        raise ValueError("a path scales the problem's penalty, so give it one, such as l1=1.0")
    limits = Limits.checked(problem, None, None, max_time)
    settings = Settings(None, None if tol is None else number("tol", tol), integer("seed", seed, least=0))

    with using_threads(None if n_threads is None else integer("n_threads", n_threads, most=1024)):
        strengths = strength_grid(problem, strengths, ratio)
        scatter = Scatter.of(problem) if method is None and suits_scatter(problem, len(strengths)) else None
        results = list(fits_along(problem, strengths, method, settings, limits, scatter))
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

    is_held = problem._l1[: problem.n_features] > 0
    margin = 1e-10  # For the error in `null`, which could free the first coefficient.
    if problem.loss == hinge:  # It has no one gradient there, but no row's slope exceeds 1.
        moments = objective.moments()
        pulls = np.sqrt(moments.spread + (not problem.intercept) * moments.mean**2)
    else:
        if problem.loss != squared or not is_held.all():
            held = problem._with_penalty(0.0, LARGEST * is_held)
            null, margin = drive(held._automatic_run(Settings(tol=1e-12)), None, Watcher()).x, 1e-5
        gradient = problem._with_penalty(0.0, 0.0).gradient(null).reshape(-1, problem.n_outputs)
        pulls = np.abs(gradient[: problem.n_features]).max(axis=1)
    return float((pulls[is_held] / problem._l1[: problem.n_features][is_held]).max()) * (1 + margin)


def suits_scatter(problem: LinearModel, fits: int) -> bool:
    """Whether this many least-squares fits are quicker on d + 1 rows that stand in for all the others."""
    if problem.loss != squared or not problem._has(Trait.LINEAR) or problem.n_features > _WIDEST_SCATTER:
        return False
    entries = problem._matrix.values.size * problem.n_samples / problem._matrix.shape[0]
    return fits > 2 + problem.n_features / 200 and entries > 2 * problem.n_features**2


def fits_along(
    problem: LinearModel,
    strengths: Array,
    method: Method | None,
    settings: Settings,
    limits: Limits | None,
    scatter: Scatter | None = None,
) -> Iterator[Result]:
    """The fit at each strength. Given the problem's `scatter`, it stands in while it is accurate enough."""
    done, start = 0, None
    if scatter is not None:
        tol = settings.tol or DEFAULT_TOL
        for result in fits_along(_stand_in(problem, scatter), strengths, method, settings, limits):
            if scatter.rounding_error(result.x) > 0.1 * tol * result.fun:
                break
            done += 1
            start = scatter.parameters(result.x)
            yield replace(result, x=start)

    reusable: BatchRun | None = None
    for strength in strengths[done:]:
        run: Run
        if reusable is not None and strength > 0:
            run = _restarted(reusable, strength * problem._l2, strength * problem._l1)
        else:
            model = problem._with_penalty(strength * problem.l2, strength * problem.l1)
            settings = replace(settings, x0=start)
            run = model._automatic_run(settings) if method is None else method._checked_run(model, settings)
        result = drive(run, limits, Watcher())
        yield result
        reusable = _reusable(run) if result.converged and strength > 0 else None
        # Dual ascent cannot use a start, and does better without one than the others do with it.
        start = None if isinstance(result.method, SDCA) else result.x


def _stand_in(problem: LinearModel, scatter: Scatter) -> LinearModel:
    """A model of at most d + 1 rows and no intercept, with the same objective at the best intercept."""
    rows = square_root(scatter.centred(), scatter.sizes)[0]
    rows = rows * np.sqrt(len(rows) / scatter.total) if len(rows) else np.zeros((1, rows.shape[1]))
    return LinearModel(rows[:, :-1], rows[:, -1], loss=squared, l2=problem.l2, l1=problem.l1, intercept=False)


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


def _restarted(run: BatchRun, l2: Array, l1: Array) -> Run:
    """The run's problem keeps its old penalty: the run asks it only which features have one."""
    run.objective.set_penalty(l2, l1)
    run.objective.passes = 0
    run.solver.restart()
    run.verdict = None
    return run
