"""One method on one problem from many seeds."""

import math
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ._driver import check_method, check_problem, minimize, start_run, warn
from ._limits import Limits
from ._optimum import reference_optimum
from ._threads import checked_threads, default_threads, map_on_threads, using_threads
from ._validation import Array, checked_seed, integer
from ._watcher import checked_record
from .methods import Method
from .plotting import plot_gap
from .problems.base import Problem, Trait
from .result import ConvergenceWarning, Status
from .runs import Run, Settings

_DEFAULT_RECORDS = 40
_MOST_SEEDS = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class Repeats:
    """The outcome of `repeat`. A run that diverges has infinite values from then on."""

    seeds: tuple[int, ...]
    updates: Any  # One entry a record, as in the next two, which are means over the seeds.
    passes: Array
    seconds: Array
    values: Array  # Seeds by records, as is the next.
    gradient_norms: Array
    x: Array  # Seeds by parameters, at the end.
    optimal_value: float  # Where `minimize` gets to from the best run's end; NaN if F cannot be evaluated.

    @property
    def mean(self) -> Array:
        """Of the objective, at each record."""
        return self.values.mean(axis=0)

    @property
    def mean_gap(self) -> Array:
        return self.mean - self.optimal_value

    @property
    def std(self) -> Array:
        """The standard deviation from seed to seed; NaN for a single seed."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.sqrt(np.square(self.values - self.mean).sum(axis=0) / (len(self.seeds) - 1))

    @property
    def standard_error(self) -> Array:
        """Of `mean`."""
        return self.std / math.sqrt(len(self.seeds))

    def plot(
        self,
        ax: Any = None,
        *,
        against: str = "updates",
        optimal_value: float | None = None,
        bound: Any = None,
        **style: Any,
    ) -> Any:
        """Draw the mean gap, and shade the middle 80% of the runs. See `Result.plot`."""
        optimum = self.optimal_value if optimal_value is None else optimal_value
        return plot_gap(ax, vars(self), against, self.values, optimum, bound, style)

    def __repr__(self) -> str:
        return (
            f"Repeats({len(self.seeds)} seeds, mean={self.mean[-1]:.10g}, std={self.std[-1]:.2g} "
            f"after {self.updates[-1]} updates)"
        )


def repeat(
    problem: Problem,
    method: Method,
    *,
    seeds: int | Iterable[int] = 20,
    record: Iterable[int] | None = None,
    x0: Any = None,
    max_iter: int | None = None,
    max_epochs: float | None = None,
    n_threads: int | None = None,
) -> Repeats:
    """Run `method` once for each seed, exactly as `minimize(..., tol=0, seed=seed, n_threads=1)` would.

    Args:
        seeds: The seeds, or how many, counting from 0.
        record: The update counts at which to evaluate each run. By default there are 40, evenly spaced on a
            logarithmic axis.
        max_iter, max_epochs: The length of a run, by default up to the last of `record`. Every run makes as
            many updates as the first seed does in `max_epochs`.
        n_threads: How many runs go at once, which changes no result. By default, one on each core, but one
            in all for your own functions, which need not be thread-safe.
    """
    check_problem(problem)
    check_method(method, optional=False)
    seeds = _checked_seeds(seeds)
    counts = None if record is None else checked_record(record)
    limits = Limits.checked(problem, max_iter, max_epochs, None)
    settings = Settings.checked(problem, x0, tol=0.0)
    workers = checked_threads(n_threads) or (default_threads() if problem._has(Trait.LINEAR) else 1)

    if limits is not None and limits.passes < math.inf:
        length = minimize(
            problem,
            method,
            x0=x0,
            tol=0,
            max_iter=max_iter,
            max_epochs=max_epochs,
            seed=seeds[0],
            n_threads=1,
        ).n_iter
    elif max_iter is not None:
        length = max_iter
    elif counts:
        length = counts[-1]
    else:
        raise ValueError("say how long each run is, with record, max_iter or max_epochs")
    if counts is None:
        counts = np.unique(np.geomspace(1, length + 1, _DEFAULT_RECORDS).round().astype(int) - 1).tolist()
    counts = [count for count in counts if count <= length] or [length]

    def trace(seed: int, abandoned: threading.Event) -> _Trace:
        run = start_run(problem, method, replace(settings, seed=seed))
        return _trace(run, counts, length, abandoned)

    traces = map_on_threads(trace, seeds, workers)
    passes, seconds, values, gradient_norms = np.array([rows for rows, _ in traces]).transpose(2, 0, 1)
    ends = np.array([x for _, x in traces])
    if failures := np.isinf(values[:, -1]).sum():
        message = f"{type(method).__name__}: {failures} of {len(seeds)} runs diverged; take a smaller step"
        warn(message, ConvergenceWarning)
    optimum = math.nan
    if problem._has(Trait.GRADIENT) or problem._has(Trait.LINEAR):
        best = ends[values[:, -1].argmin()] if failures < len(seeds) else settings.x0
        with using_threads(1):
            optimum = reference_optimum(problem, best).fun
    return Repeats(
        seeds,
        np.array(counts),
        passes.mean(axis=0),
        seconds.mean(axis=0),
        values,
        gradient_norms,
        ends,
        optimum,
    )


def _checked_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if isinstance(seeds, Integral) or not isinstance(seeds, Iterable):
        return tuple(range(integer("seeds", seeds, most=_MOST_SEEDS)))
    if not (listed := tuple(checked_seed("a seed", seed) for seed in seeds)):
        raise ValueError("seeds must not be empty")
    return listed


class _Trace(NamedTuple):
    rows: list[tuple[float, float, float, float]]  # Passes, seconds, value and gradient norm.
    x: Array


def _trace(run: Run, counts: list[int], length: int, abandoned: threading.Event) -> _Trace:
    """Unlike the driver, this does not measure the final gap, which can cost more than a short run."""
    seconds = 0.0

    def advance_to(count: int) -> None:
        nonlocal seconds
        start = time.perf_counter()
        while run.verdict is None and (left := count - run.updates) > 0 and not abandoned.is_set():
            run.advance(left, math.inf)
        seconds += time.perf_counter() - start

    rows = []
    for count in counts:
        advance_to(count)
        if abandoned.is_set():
            break
        value, gradient_norm = run.evaluate(run.x)
        if not math.isfinite(value) or (run.verdict and run.verdict.status is Status.DIVERGED):
            value = gradient_norm = math.inf
        rows.append((run.passes, seconds, value, gradient_norm))
    advance_to(length)
    return _Trace(rows, run.x)
