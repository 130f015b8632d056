"""How many threads the compiled core may use."""

import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy from concurrent.futures import ThreadPoolExecutor

from ._native import core
from ._validation import integer

_MOST_THREADS = 1024
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


@cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """The container's allowance of CPUs, which OpenMP knows nothing of."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            if quota > 0:
                return quota / period
    return math.inf


def default_threads() -> int:
    return int(min(core.thread_limit(), cpu_quota(), core.processors())) or 1


def checked_threads(n_threads: int | None) -> int | None:
    return None if n_threads is None else integer("n_threads", n_threads, most=_MOST_THREADS)


class using_threads:
    """Limit the core's threads within the calling Python thread. A generator would be slower."""

    def __init__(self, count: int | None = None) -> None:
        self._count = count

    def __enter__(self) -> None:
        self._before = core.thread_limit()
        core.set_thread_limit(self._count or default_threads())

    def __exit__(self, *exception: object) -> None:
        core.set_thread_limit(self._before)


def map_on_threads[Item, Outcome](
    task: Callable[[Item, threading.Event], Outcome], items: Iterable[Item], threads: int, each: int = 1
) -> list[Outcome]:
    """A task may use `each` of the core's threads, and must end once Ctrl-C or an error sets its event."""
    abandoned = threading.Event()

    def run(item: Item) -> Outcome:
        with using_threads(each):
            return task(item, abandoned)

    core.release_threads()
    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(run, items))
        finally:
            abandoned.set()
