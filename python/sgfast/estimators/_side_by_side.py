"""Independent serial fits on a thread each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from .._threads import default_threads, using_threads
from ..result import Result, State

Stop = Callable[[State], bool]
Job = Callable[[Stop | None], Result]


def side_by_side(jobs: Sequence[Job]) -> list[Result]:
    """Each job gets a callback, which ends it once Ctrl-C or an error has ended the wait."""
    threads = min(default_threads(), len(jobs))
    if threads == 1:
        return [job(None) for job in jobs]
    is_over = Event()

    def run(job: Job) -> Result:
        with using_threads(1):
            return job(lambda _: is_over.is_set())

    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(run, jobs))
        finally:
            is_over.set()
