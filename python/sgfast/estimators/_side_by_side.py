"""Independent fits that are largely serial, on a thread each."""

import math
from collections.abc import Callable, Sequence

from .._threads import default_threads, map_on_threads
from ..problems import LinearModel
from ..problems.base import Trait
from ..problems.costs import Costs

type Stop = Callable[[], bool]
type Job[Outcome] = Callable[[Stop | None], Outcome]

_FEWEST_ENTRIES, _MOST_ENTRIES = 20_000, 50_000_000  # For one fit, and for all that run at once.


def fits_at_once(model: LinearModel) -> int:
    """Much of a fit is serial, so several go side by side, unless they are all Python or fill the memory."""
    if not model._has(Trait.LINEAR) or model._matrix.values.size < _FEWEST_ENTRIES:
        return 1
    room = _MOST_ENTRIES // (model._matrix.values.size + 10 * model.size)
    return max(min(default_threads(), room), 1)


def are_better_apart(models: Sequence[LinearModel]) -> bool:
    """Whether each thread should take whole fits, for which there must be room and enough of them."""
    if len(models) < 4 or len(models) < 2 * (threads := default_threads()):
        return False
    model = models[0]
    if fits_at_once(model) == threads:
        return True
    if not (model._has(Trait.LINEAR) and model._is_ridge and not model._has_l1):
        return False
    is_large = model._matrix.is_sparse and model._matrix.values.size >= _FEWEST_ENTRIES
    return is_large and Costs(model).best_factor[0] == math.inf  # Such a fit holds only vectors.


def side_by_side[Outcome](jobs: Sequence[Job[Outcome]]) -> list[Outcome]:
    """Each job gets a function that tells it to stop, once Ctrl-C or an error has ended the wait."""
    threads = min(default_threads(), len(jobs))
    if threads == 1:
        return [job(None) for job in jobs]
    return map_on_threads(
        lambda job, abandoned: job(abandoned.is_set), jobs, threads, default_threads() // threads
    )
