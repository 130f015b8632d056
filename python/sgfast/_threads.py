"""How many threads the compiled core may use."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ._native import core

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


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Limit the core's threads within the calling Python thread."""
    before = core.thread_limit()
    core.set_thread_limit(count or default_threads())
    try:
        yield
    finally:
        core.set_thread_limit(before)
