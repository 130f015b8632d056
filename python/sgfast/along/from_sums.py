"""Least squares from the columns' sums of products, without the rows."""

from collections.abc import Iterator

import numpy as np

from .._scatter import Scatter, ScatterPath
from .._validation import Array
from ..losses import squared
from ..methods import Method, ProxNewton
from ..problems import LinearModel
from ..problems.base import Trait
from ..result import History, Result, Status
from ..runs import DEFAULT_TOL, Settings

WIDEST_SCATTER = 3000
_MOST_SPARE_SUMS = 2_000_000


def suits_scatter(problem: LinearModel, fits: int) -> bool:
    """Whether this many least-squares fits are quicker from the sums of products of the columns."""
    if problem.loss != squared or not problem._has(Trait.LINEAR) or problem.n_features > WIDEST_SCATTER:
        return False
    entries = problem._matrix.values.size * problem.n_samples / problem._matrix.shape[0]
    # Under l1, one factor follows the whole path, which repays sums that outnumber the entries of X.
    l1, l2 = problem._l1.sum(), problem._l2.sum()
    allowance = min(l1 and l1 / (l1 + l2) * fits * (entries + 100_000) / 20, _MOST_SPARE_SUMS)
    return fits > 2 + problem.n_features / 200 and problem.n_features**2 < entries / 2 + allowance


def scatter_path(problem: LinearModel, strengths: Array, scatter: Scatter, settings: Settings) -> ScatterPath:
    features = problem.n_features
    start = np.zeros(features) if settings.x0 is None else settings.x0[:features]
    l2, l1 = problem._l2[:features], problem._l1[:features]
    return scatter.path(start, strengths, l2, l1, settings.tol or DEFAULT_TOL, problem._is_positive)


def results_of(solved: ScatterPath) -> Iterator[Result]:
    figures = solved.values.tolist(), solved.gaps.tolist(), solved.rounds.tolist()
    for x, value, gap, rounds in zip(solved.x, *figures, strict=True):
        yield result_from_sums(x, value, gap, rounds, solved.seconds / len(solved.x), ProxNewton())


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
