"""What the ways to the shortest least-squares solution share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from .._validation import Array
from ._centred import Fit

CLEAR = 1e-10  # An eigenvalue above this share of the largest gives a singular value to six digits.

_thread_pools, _changing_limits = cache(ThreadpoolController), Lock()


@contextmanager
def quiet_blas(size: int | None = None) -> Iterator[None]:
    """At middling sizes its threads gain nothing, and then spin for long enough to halve the core's speed."""
    if size is not None and not 50 < size <= 1000:
        yield
        return
    with _changing_limits, _thread_pools().limit(limits=1, user_api="blas"):
        yield


class Shortest(NamedTuple):
    """A solver that starts from one of `points` restores its lost digits, and hardly lengthens it."""

    points: Array | list[Array]
    rank: int | None = None
    singular_values: Array | None = None
    fits: list[Fit] | None = None  # Where the points have been measured, and may need no solver.
    is_settled: bool = False  # Whether a solver's factor would add few digits, at great cost.
    factor: Any = None  # Of the Hessian, if it has been made already.
