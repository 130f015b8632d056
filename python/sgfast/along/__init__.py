"""The fits along a series of penalty strengths, by whichever way is quickest for each."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._limits import Limits
from .._scatter import ScatterPath
from .._validation import Array
from ..methods import Method
from ..problems import LinearModel
from ..problems.narrowing import Narrowing
from ..result import Result
from ..runs import Settings
from .from_sums import results_of
from .screened import screened_fits, suits_screening
from .warm import warm_fits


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

    known: Iterable[Result] = ()
    if solved is not None:
        known = results_of(solved)
    elif method is None and limits is None and suits_screening(problem, len(strengths)):
        known = screened_fits(problem, strengths, settings, stop)
    yield from warm_fits(problem, strengths, method, settings, limits, known, guide, stop)
