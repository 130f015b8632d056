"""Every public interface on generated data of three sizes, beside the fastest peer.

python bench/breadth.py [PATTERN ...]    # such as 'Ridge*' or '*csr*'
"""

import argparse
import ctypes
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from breadth_cases import CASES, CHUNKED, CHUNKS, SIZES, SOLVERS, Case, generate, problems
from objective import GAP, objective
from peers import MODULES, ladder, peers_for
from report import duration, print_header, print_row
from scipy import sparse
from sklearn import linear_model, svm
from threadpoolctl import ThreadpoolController
from timing import peak_resident_bytes, silence, timed

import sgfast as sg
from sgfast import estimators

# The arguments of scikit-learn's estimator, or the name of another library's "peer" and its "tol".
Rival = dict[str, Any]

thread_pools = cache(ThreadpoolController)


def load(case: Case, size: float) -> tuple[Any, Any]:
    with thread_pools().limit(limits=1):
        return generate(case.data, size)


def score(case: Case, X: Any, y: Any, coef: Any, intercept: Any) -> float:
    parts = problems(case, X, y)
    if len(parts) == 1:
        return objective(parts[0], coef, intercept)
    return sum(map(objective, parts, coef, np.broadcast_to(intercept, len(parts)), strict=True))


def prepare(case: Case, X: Any, y: Any, rival: Rival | None) -> Callable[[], Any]:
    """The call to time, which is sgfast's if there is no rival. A fit returns (coef, intercept)."""
    edges = np.linspace(0, len(y), CHUNKS + 1, dtype=int)
    chunks = [(X[a:b], y[a:b]) for a, b in pairwise(edges) if case.call in CHUNKED]
    if rival is not None and case.call == "from_chunks":  # No peer streams to the optimum.
        whole = replace(case, call="fit")
        return lambda: prepare(whole, *map(np.concatenate, zip(*chunks, strict=True)), rival)()
    if rival is not None and "peer" in rival:
        (problem,) = problems(case, X, y)
        peer = peers_for(problem)[rival["peer"]]
        return lambda: peer.prepare(problem)(rival["tol"])

    library = estimators if rival is None else svm if case.estimator == "LinearSVC" else linear_model
    settings = case.parameters | (rival or {})
    model = getattr(library, case.estimator)(**settings)
    if case.is_scored and rival is not None and hasattr(model, "max_iter"):
        model.max_iter = 100_000
    elif rival is None and case.estimator != "LinearRegression" and "SGD" not in case.estimator:
        model.tol = GAP

    def fit() -> Any:
        return model.fit(X, y).coef_, model.intercept_

    def minimize() -> Any:
        build = (
            partial(sg.LinearModel.from_chunks, lambda: chunks) if chunks else partial(sg.LinearModel, X, y)
        )
        problem = build(loss="logistic", l2=1 / len(y))
        return problem.split(sg.minimize(problem, tol=GAP).x)

    def stream(fresh: Any, classes: dict[str, Any]) -> Any:
        for chunk in chunks:
            fresh.partial_fit(*chunk, **classes)
        return fresh.coef_, fresh.intercept_

    if case.call == "predict":
        return partial(model.fit(X[:150], y[:150]).predict, X)
    if case.call == "partial_fit":
        classes = {"classes": np.unique(y)} if case.estimator == "SGDClassifier" else {}
        return lambda: stream(type(model)(**settings), classes)
    return minimize if case.call != "fit" and rival is None else fit


def measure(case: Case, size: float, rival: Rival | None = None) -> tuple[float, float]:
    """The best time of 2 to 20 runs, and the objective reached."""
    warnings.simplefilter("ignore")
    X, y = load(case, size)
    call = prepare(case, X, y, rival)
    # scikit-learn's thread pools fight each other, and it gains only from BLAS on large dense data.
    limits = 1 if size < 1 or sparse.issparse(X) else {"openmp": 1}
    with thread_pools().limit(limits=None if rival is None or "peer" in rival else limits):
        if size >= 1 and rival is None:
            time.sleep(0.1)  # The last BLAS product has left its threads spinning.
        runs = [timed(call), timed(call)]  # The first may pay for fresh memory and threads.
        while len(runs) < 20 and sum(seconds for seconds, _ in runs) < (0.1 if rival is None else 0.05):
            runs.append(timed(call))
    with thread_pools().limit(limits=1):
        value = score(case, X, y, *runs[0][1]) if case.is_scored else 0.0
    return min(seconds for seconds, _ in runs), value


def extra_memory(case: Case, size: float) -> int:
    """The most bytes that sgfast's call holds at once."""
    call = prepare(case, *load(case, size), None)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present size.
    before = peak_resident_bytes()
    call()
    return peak_resident_bytes() - before


def ladders(case: Case, size: float, has_others: bool) -> Iterator[list[Rival]]:
    """Each rival, from its loosest tolerance to its tightest."""
    for solver in case.solvers or SOLVERS.get(case.estimator, [{}]):
        is_direct = case.estimator == "LinearRegression" or solver.get("solver") == "cholesky"
        has_tol = case.is_scored and not is_direct
        yield [solver | {"tol": tol} for tol in ladder(-2, -10)] if has_tol else [solver]
    if has_others and case.is_scored and len(parts := problems(case, *load(case, size))) == 1:
        for name, peer in peers_for(parts[0]).items():
            if not name.startswith("sklearn"):
                yield [{"peer": name, "tol": tol} for tol in peer.tolerances]


def warm_up(case: Case, size: float, rival: Rival) -> None:
    """Off the clock: generate the data, and let a peer compile and import on a few rows."""
    silence()
    X, y = load(case, size)
    if "peer" in rival:
        columns = np.unique(X[:100].indices)[:10] if sparse.issparse(X) else slice(10)  # Not empty ones.
        prepare(case, X[:100][:, columns], y[:100], rival)()
    else:
        prepare(case, *generate.__wrapped__(case.data, SIZES["tiny"]), rival)()


class Rivals:
    """The peers in a child process, so that a slow one can be cut off."""

    def __init__(self) -> None:
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload([*MODULES, "sgfast.estimators"])
        self.pool = ProcessPoolExecutor(1, self.context)

    def fastest(
        self, case: Case, size: float, entrants: list[list[Rival]], goal: float, limit: float
    ) -> tuple[float, Rival | None]:
        """The least time in which a rival reaches `goal`, and that rival; or `limit` and None."""
        best = limit, None
        for rungs in entrants:
            try:
                self.pool.submit(warm_up, case, size, rungs[0]).result(60)
                for rival in rungs:
                    patience = 2 * best[0] + 0.2 + 0.03 * size
                    seconds, value = self.pool.submit(measure, case, size, rival).result(patience)
                    if value <= goal and seconds < best[0]:
                        best = seconds, rival
                    if value <= goal or seconds > best[0]:
                        break
            except TimeoutError, BrokenExecutor:
                self.pool.kill_workers()  # Cyanure ignores a gentler signal.
                self.pool = ProcessPoolExecutor(1, self.context)
            except ValueError, MemoryError:  # This rival does not take such data.
                continue
        return best


def race(case: Case, rivals: Rivals, has_others: bool) -> list[str]:
    cells, times, memory = [], [], []
    for size in SIZES.values():
        ours, value = measure(case, size)
        entrants = list(ladders(case, size, has_others))
        # An exact fit scores 0, where only an absolute gap makes sense.
        theirs, rival = rivals.fastest(case, size, entrants, value * (1 + GAP) + 1e-12, 0.005 + 3 * ours)
        is_missed = theirs < ours * (2 if theirs > 0.01 else 1)
        ratio = f"{'' if rival is not None else 'over '}{theirs / ours:.1f}x{' (missed)' * is_missed}"
        cells += [duration(ours), ratio + "".join(f" {name}" for name in name_of(rival))]
        times.append(ours)
        memory.append(extra_memory(case, size))
    return [*cells, f"{times[2] / times[1]:.1f}", f"{memory[1] / 1e6:.1f} to {memory[2] / 1e6:.0f} MB"]


def name_of(rival: Rival | None) -> list[str]:
    settings = (rival or {}).items()
    return [v if key in ("peer", "solver") else f"{key}={v}" for key, v in settings if key != "tol"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--quick", action="store_true", help="race scikit-learn alone")
    arguments, rivals = parser.parse_args(), Rivals()
    print_header("case", *(title for size in SIZES for title in (size, "ratio")), "growth", "extra memory")
    for case in CASES:
        if any(fnmatch(case.name, pattern) for pattern in arguments.patterns):
            print_row(case.name, *race(case, rivals, not arguments.quick))
    rivals.pool.shutdown()


if __name__ == "__main__":
    main()
