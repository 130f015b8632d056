"""The cases of breadth.py: an interface, its generated data, and the objective that it minimises."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from jobs import Problem
from scipy import sparse

SIZES = {"tiny": 0.01, "usual": 1, "ten times": 10}  # Multiplies the longer side of X.
SHAPES = {"tall": (20_000, 60), "square": (1500, 600), "wide": (200, 5000), "csr": (20_000, 3000)}
SHAPES |= {"csr-wide": (2000, 20_000), "csr-hashed": (20_000, 19_000)}
HASHES = 2**20  # The columns among which those of "csr-hashed" lie.
NAMED = "l1_ratio", "loss", "penalty"  # The parameters that a case's name shows.
CHUNKED, CHUNKS = ("from_chunks", "partial_fit"), 10
LOSSES = {"LogisticRegression": "logistic", "LinearSVC": "squared_hinge", "PoissonRegressor": "poisson"}
LOSSES |= {"GammaRegressor": "gamma"} | dict.fromkeys(
    ["LinearRegression", "Ridge", "Lasso", "ElasticNet"], "squared"
)
GLM_SOLVERS = [{"solver": "newton-cholesky"}, {"solver": "lbfgs"}, {"solver": "newton-cg"}]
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
    data: str  # A shape, a kind of target, and any of raw, float32, fortran and hundred (outputs).
    parameters: dict[str, Any] = field(default_factory=dict)
    call: str = "fit"
    solvers: list[dict[str, Any]] | None = None

    @property
    def name(self) -> str:
        settings = [f"{key}={value}" for key, value in self.parameters.items() if key in NAMED]
        return " ".join([self.estimator if self.call == "fit" else self.call, *settings, self.data])

    @property
    def is_scored(self) -> bool:
        """The others do the same work on both sides: as many epochs, or the same folds and penalties."""
        return self.estimator in LOSSES and self.call != "predict"


NO_INTERCEPT = {"fit_intercept": False}  # liblinear would penalise it.
EPOCHS = {"max_iter": 5, "tol": None}
LIBLINEAR = [{"solver": "liblinear"}]
L1_SOLVERS = [*LIBLINEAR, {"solver": "newton-cd"}]
JOBS = [{"n_jobs": 1}, {"n_jobs": 2}]
CASES = [
    Case("LogisticRegression", "tall binary", call="minimize"),
    Case("LogisticRegression", "tall binary", call="from_chunks"),
    *(Case("LogisticRegression", f"tall binary {form}") for form in ("raw", "float32", "fortran")),
    *(Case("LogisticRegression", f"{shape} binary") for shape in ("square", "wide")),
    *(
        Case("LogisticRegression", f"{shape} binary", NO_INTERCEPT, solvers=[*LIBLINEAR, {"solver": "lbfgs"}])
        for shape in ("csr", "csr-wide", "csr-hashed")
    ),
    *(Case("LogisticRegression", f"{shape} classes") for shape in ("tall", "wide")),
    Case("LogisticRegression", "csr classes float32", solvers=SOLVERS["LogisticRegression"][:2]),
    Case("LogisticRegression", "csr binary", {"l1_ratio": 1, **NO_INTERCEPT}, solvers=L1_SOLVERS),
    *(Case("LinearSVC", data, NO_INTERCEPT) for data in ("tall classes", "wide binary", "csr binary")),
    *(Case("LinearRegression", data) for data in ("tall real", "square real", "wide real", "tall targets")),
    Case("LinearRegression", "csr real"),
    *(Case("Ridge", f"{shape} real") for shape in ("tall", "square", "wide", "csr")),
    *(Case("Ridge", data) for data in ("tall real raw float32", "tall targets", "wide targets")),
    *(Case("Ridge", f"{shape} targets hundred") for shape in ("square", "wide")),
    *(Case("Lasso", data, {"alpha": 0.01}) for data in ("tall real fortran", "wide real")),
    Case("Lasso", "tall targets hundred", {"alpha": 0.01}),
    Case("ElasticNet", "csr real", {"alpha": 1e-4}),
    Case("PoissonRegressor", "tall counts raw", {"alpha": 1e-4}),
    Case("GammaRegressor", "csr amounts", {"alpha": 1e-4}, solvers=GLM_SOLVERS[1:]),
    *(Case("LassoCV", f"{shape} real") for shape in ("tall", "wide")),
    Case("ElasticNetCV", "square real", {"alphas": 30}),
    Case("LogisticRegressionCV", "tall binary", {"cv": 3}),
    *(Case("SGDClassifier", f"{shape} classes", EPOCHS, solvers=JOBS) for shape in ("tall", "csr")),
    Case("SGDRegressor", "tall real", EPOCHS),
    Case("SGDClassifier", "csr binary", {"penalty": "l1", "learning_rate": "constant", **EPOCHS}),
    Case("SGDClassifier", "tall binary", call="partial_fit"),
    Case("SGDClassifier", "csr-hashed classes", call="partial_fit", solvers=JOBS),
    *(Case("SGDRegressor", f"{shape} real", call="partial_fit") for shape in ("csr", "csr-hashed")),
    *(Case("LogisticRegression", data, call="predict") for data in ("tall classes", "csr binary")),
    Case("Ridge", "tall real fortran", call="predict"),
]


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
        X = sparse.csr_matrix((rng.random(n * length) / 2, columns, starts), (n, d))
        if shape == "csr-hashed":
            X.resize(n, d := HASHES)
            X.indices = rng.integers(d, size=d, dtype=np.int32)[X.indices]
        X.sum_duplicates()
    else:
        X = rng.random((n, d + 2), np.float32) - 0.5
        X = (2 * (X[:, 2:] + X[:, 1:-1] + X[:, :-2])).astype(np.float64)
    outputs = 100 if "hundred" in forms else 5
    z = X @ (rng.normal(size=(d, outputs)) * (rng.random((d, outputs)) < 0.3))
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


def problems(case: Case, X: Any, y: Any) -> list[Problem]:
    """One for each target or class that is fitted apart."""
    loss, n, given = LOSSES[case.estimator], len(y), case.parameters
    strength = 0.0 if case.estimator == "LinearRegression" else given.get("alpha", 1 / n)
    share = {"Lasso": 1.0, "ElasticNet": 0.5}.get(case.estimator, given.get("l1_ratio", 0.0))
    penalty = {"l2": strength * (1 - share), "l1": strength * share}
    problem = partial(Problem, X, loss_parameter=0, intercept=given.get("fit_intercept", True), **penalty)
    if "classes" not in case.data:
        return [problem(target, loss) for target in np.atleast_2d(y.T)]
    if loss == "logistic":
        return [problem(y, "softmax")]
    return [problem(np.where(y == k, 1, -1), loss) for k in np.unique(y)]
