"""How many threads the compiled core may use."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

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
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    return max(1, int(min(core.thread_limit(), cpu_quota(), cpus)))


def checked_threads(n_threads: int | None) -> int | None:
    return None if n_threads is None else integer("n_threads", n_threads, most=_MOST_THREADS)


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Limit the core's threads within the calling Python thread."""
    before = core.thread_limit()
    core.set_thread_limit(count or default_threads())
    try:
        yield
    finally:
        core.set_thread_limit(before)
