"""Every public interface on generated data of three sizes, beside the fastest of scikit-learn's solvers.

python bench/breadth.py [PATTERN ...]    # such as 'Ridge*' or '*csr*'
"""

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from jobs import Problem
from objective import GAP, objective
from report import duration, print_header, print_row
from scipy import sparse
from sklearn import linear_model, svm
from threadpoolctl import ThreadpoolController
from timing import timed

import sgfast as sg
from sgfast import estimators

SIZES = {"tiny": 0.01, "usual": 1, "ten times": 10}  # Multiplies the longer side of X.
SHAPES = {"tall": (20_000, 60), "square": (1500, 600), "wide": (200, 5000), "csr": (20_000, 3000)}
SHAPES["csr-wide"] = 2000, 20_000
TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10]
CHUNKED, CHUNKS = ("from_chunks", "partial_fit"), 10
LOSSES = {"LogisticRegression": "logistic", "LinearSVC": "squared_hinge", "PoissonRegressor": "poisson"}
LOSSES |= {"GammaRegressor": "gamma"} | dict.fromkeys(
    ["LinearRegression", "Ridge", "Lasso", "ElasticNet"], "squared"
)
GLM_SOLVERS = [{"solver": "newton-cholesky"}, {"solver": "lbfgs"}]
SOLVERS: dict[str, list[dict[str, Any]]] = {
    "LogisticRegression": [{"solver": "lbfgs"}, {"solver": "newton-cg"}, {"solver": "newton-cholesky"}],
    "LinearSVC": [{"dual": False}, {"dual": True}],
    "Ridge": [{"solver": "cholesky"}, {"solver": "lsqr"}, {"solver": "sparse_cg"}],
    "Lasso": [{"precompute": False}, {"precompute": True}],
    "PoissonRegressor": GLM_SOLVERS,
    "GammaRegressor": GLM_SOLVERS,
}


@dataclass(frozen=True)
class Case:
    estimator: str
    data: str  # A shape, a kind of target, and any of raw, float32 and fortran.
    parameters: dict[str, Any] = field(default_factory=dict)
    call: str = "fit"
    solvers: list[dict[str, Any]] | None = None

    @property
    def name(self) -> str:
        settings = [f"{key}={value}" for key, value in self.parameters.items() if key in ("l1_ratio", "loss")]
        return " ".join([self.estimator if self.call == "fit" else self.call, *settings, self.data])

    @property
    def is_scored(self) -> bool:
        """The others do the same work on both sides: as many epochs, or the same folds and penalties."""
        return self.estimator in LOSSES and self.call != "predict"


NO_INTERCEPT = {"fit_intercept": False}  # liblinear would penalise it.
EPOCHS = {"max_iter": 5, "tol": None}
LIBLINEAR = [{"solver": "liblinear"}]
CASES = [
    Case("LogisticRegression", "tall binary", call="minimize"),
    Case("LogisticRegression", "tall binary", call="from_chunks"),
    *(Case("LogisticRegression", f"tall binary {form}") for form in ("raw", "float32", "fortran")),
    *(Case("LogisticRegression", f"{shape} binary") for shape in ("square", "wide")),
    *(
        Case("LogisticRegression", f"{shape} binary", NO_INTERCEPT, solvers=[*LIBLINEAR, {"solver": "lbfgs"}])
        for shape in ("csr", "csr-wide")
    ),
    Case("LogisticRegression", "tall classes"),
    Case("LogisticRegression", "csr classes float32", solvers=SOLVERS["LogisticRegression"][:2]),
    Case("LogisticRegression", "csr binary", {"l1_ratio": 1, **NO_INTERCEPT}, solvers=LIBLINEAR),
    *(Case("LinearSVC", data, NO_INTERCEPT) for data in ("tall classes", "csr binary")),
    *(Case("LinearRegression", data) for data in ("tall real", "square real", "wide real", "tall targets")),
    *(Case("Ridge", f"{shape} real") for shape in ("tall", "square", "wide", "csr")),
    *(Case("Ridge", data) for data in ("tall real raw float32", "tall targets", "wide targets")),
    *(Case("Lasso", data, {"alpha": 0.01}) for data in ("tall real fortran", "wide real")),
    Case("ElasticNet", "csr real", {"alpha": 1e-4}),
    Case("PoissonRegressor", "tall counts raw", {"alpha": 1e-4}),
    Case("GammaRegressor", "csr amounts", {"alpha": 1e-4}, solvers=GLM_SOLVERS[1:]),
    Case("LassoCV", "tall real"),
    Case("LogisticRegressionCV", "tall binary", {"cv": 3}),
    Case("SGDClassifier", "csr classes", EPOCHS),
    Case("SGDRegressor", "tall real", EPOCHS),
    Case("SGDClassifier", "tall binary", call="partial_fit"),
    Case("SGDRegressor", "csr real", call="partial_fit"),
    *(Case("LogisticRegression", data, call="predict") for data in ("tall classes", "csr binary")),
]


thread_pools = cache(ThreadpoolController)


@lru_cache(maxsize=1)
def generate(data: str, size: float) -> tuple[Any, Any]:
    """Dense columns are correlated with their neighbours, and sparse ones vary in frequency as words do."""
    shape, target, *forms = data.split()
    rng, (n, d) = np.random.default_rng(0), SHAPES[shape]
    n, d = (round(n * size), d) if n > d else (n, round(d * size))
    if size < 1:
        n, d = (150, 10) if SHAPES[shape][0] > SHAPES[shape][1] else (30, 100)
    if shape.startswith("csr"):
        length = min(40, d // 3)
        columns = (d * rng.random(n * length) ** 3).astype(np.int32)
        starts = length * np.arange(n + 1, dtype=np.int32)
        X = sparse.csr_array((rng.random(n * length) / 2, columns, starts), (n, d))
        X.sum_duplicates()
    else:
        X = rng.random((n, d + 2), np.float32) - 0.5
        X = (2 * (X[:, 2:] + X[:, 1:-1] + X[:, :-2])).astype(np.float64)
    z = X @ (rng.normal(size=(d, 5)) * (rng.random((d, 5)) < 0.3))
    z = (z - z.mean(axis=0)) / np.maximum(z.std(axis=0), 1e-9)
    noisy = 2 * z + rng.logistic(size=z.shape)
    y = {
        "binary": lambda: np.sign(noisy[:, 0]),
        "classes": lambda: noisy.argmax(axis=1),
        "real": noisy[:, 0].copy,
        "targets": noisy.copy,
        "counts": lambda: rng.poisson(np.exp(z[:, 0] / 2)),
        "amounts": lambda: rng.gamma(2, np.exp(z[:, 0] / 2)),
    }[target]()
    if "raw" in forms:
        X = (X + 3) * 10 ** rng.uniform(-2, 2, d)
    X = X.astype(np.float32) if "float32" in forms else X
    return np.asfortranarray(X) if "fortran" in forms else X, y


def score(case: Case, X: Any, y: Any, coef: Any, intercept: Any) -> float:
    """The objective, summed over the targets or classes that are fitted apart."""
    loss, n, given = LOSSES[case.estimator], len(y), case.parameters
    strength = 0.0 if case.estimator == "LinearRegression" else given.get("alpha", 1 / n)
    share = {"Lasso": 1.0, "ElasticNet": 0.5}.get(case.estimator, given.get("l1_ratio", 0.0))
    problem = partial(Problem, X, loss_parameter=0, l2=strength * (1 - share), l1=strength * share)
    coef = np.atleast_2d(coef)
    if len(coef) == 1 or loss == "logistic":
        loss = loss if len(coef) == 1 else "softmax"
        return objective(problem(y, loss, intercept=True), coef, intercept)
    targets = y.T if y.ndim == 2 else [np.where(y == k, 1, -1) for k in range(len(coef))]
    fits = zip(targets, coef, np.broadcast_to(intercept, len(coef)), strict=True)
    return sum(objective(problem(target, loss, intercept=True), w, b) for target, w, b in fits)


def prepare(case: Case, X: Any, y: Any, solver: dict[str, Any] | None) -> Callable[[], Any]:
    """The call to time, for scikit-learn if given its `solver`. A fit returns (coef, intercept)."""
    library = estimators if solver is None else svm if case.estimator == "LinearSVC" else linear_model
    model = getattr(library, case.estimator)(**case.parameters, **solver or {})
    if case.is_scored and solver is not None and hasattr(model, "max_iter"):
        model.max_iter = 100_000
    elif solver is None and case.estimator != "LinearRegression" and "SGD" not in case.estimator:
        model.tol = GAP
    edges = np.linspace(0, len(y), CHUNKS + 1, dtype=int)
    chunks = [(X[a:b], y[a:b]) for a, b in pairwise(edges) if case.call in CHUNKED]

    def fit() -> Any:
        return model.fit(X, y).coef_, model.intercept_

    def minimize() -> Any:
        build = (
            partial(sg.LinearModel.from_chunks, lambda: chunks) if chunks else partial(sg.LinearModel, X, y)
        )
        problem = build(loss="logistic", l2=1 / len(y))
        return problem.split(sg.minimize(problem, tol=GAP).x)

    if case.call == "predict":
        return partial(model.fit(X[:150], y[:150]).predict, X)
    if case.call == "partial_fit":
        classes = {"classes": np.unique(y)} if case.estimator == "SGDClassifier" else {}
        return lambda: [model.partial_fit(*chunk, **classes) for chunk in chunks]
    return minimize if case.call != "fit" and solver is None else fit


def measure(case: Case, size: float, solver: dict[str, Any] | None = None) -> tuple[float, float]:
    """The best time of 2 to 20 runs, and the objective reached."""
    warnings.simplefilter("ignore")
    X, y = load(case, size)
    call = prepare(case, X, y, solver)
    # scikit-learn's thread pools fight each other, and it gains only from BLAS on large dense data.
    peer_threads = 1 if size < 1 or sparse.issparse(X) else {"openmp": 1}
    with thread_pools().limit(limits=None if solver is None else peer_threads):
        if size >= 1 and solver is None:
            time.sleep(0.1)  # The last BLAS product has left its threads spinning.
        runs = [timed(call), timed(call)]  # The first may pay for fresh memory and threads.
        while len(runs) < 20 and sum(seconds for seconds, _ in runs) < (0.1 if solver is None else 0.05):
            runs.append(timed(call))
    with thread_pools().limit(limits=1):
        value = score(case, X, y, *runs[0][1]) if case.is_scored else 0.0
    return min(seconds for seconds, _ in runs), value


def load(case: Case, size: float) -> tuple[Any, Any]:
    with thread_pools().limit(limits=1):
        return generate(case.data, size)


def warm(case: Case, size: float) -> None:
    load(case, size)


class Peers:
    """scikit-learn in a child process, so that a slow solver can be cut off."""

    def __init__(self) -> None:
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(["sklearn.linear_model", "sklearn.svm", "sgfast.estimators"])
        self.pool = self.context.Pool(1)

    def fastest(
        self, case: Case, size: float, solvers: list[dict[str, Any]], goal: float, limit: float
    ) -> tuple[float, dict[str, Any] | None]:
        """The least time in which a solver reaches `goal`, and its settings; or `limit` and None."""
        best = limit, None
        for solver in solvers:
            has_tol = case.is_scored and case.estimator != "LinearRegression"
            ladder = [{"tol": tol} for tol in TOLERANCES if tol <= solver.get("tol", 1)] if has_tol else [{}]
            self.pool.apply(warm, (case, size))
            for tol in ladder:
                try:
                    seconds, value = self.pool.apply_async(measure, (case, size, solver | tol)).get(
                        2 * best[0] + 0.2 + 0.03 * size
                    )
                except multiprocessing.TimeoutError:
                    self.pool.terminate()
                    self.pool = self.context.Pool(1)
                    break
                except ValueError:  # This solver does not take such data.
                    break
                if value <= goal and seconds < best[0]:
                    best = seconds, solver | tol
                if value <= goal or seconds > best[0] or solver.get("solver") == "cholesky":
                    break
        return best


def race(case: Case, peers: Peers) -> list[str]:
    solvers, cells, times = case.solvers or SOLVERS.get(case.estimator, [{}]), [], []
    for size in SIZES.values():
        ours, value = measure(case, size)
        # An exact fit scores 0, where only an absolute gap makes sense.
        theirs, solver = peers.fastest(case, size, solvers, value * (1 + GAP) + 1e-12, 0.05 + 4 * ours)
        if size == 1:  # Only the winner goes on.
            solvers = [solver] if solver else solvers[:1]
        is_missed = theirs < ours * (2 if theirs > 0.01 else 1)
        ratio = f"{'' if solver is not None else 'over '}{theirs / ours:.1f}x{' (missed)' * is_missed}"
        cells += [duration(ours), ratio]
        times.append(ours)
    peer = ", ".join(f"{key}={value}".removeprefix("solver=") for key, value in (solver or {}).items())
    return [*cells, f"{times[2] / times[1]:.1f}", peer or "-"]


def main() -> None:
    peers = Peers()
    print_header("case", *(title for size in SIZES for title in (size, "ratio")), "growth", "last peer")
    for case in CASES:
        if any(fnmatch(case.name, pattern) for pattern in sys.argv[1:] or "*"):
            print_row(case.name, *race(case, peers))
    peers.pool.terminate()


if __name__ == "__main__":
    main()
