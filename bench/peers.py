"""The other libraries, each set up to minimise exactly the objective of a Problem.

A peer's `prepare` puts the data in the layout that it likes, off the clock, and returns the function that is
timed: tolerance -> (coef, intercept). Iteration limits are lifted, so that only the tolerance stops a run.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from datasets import Matrix
from jobs import Problem
from scipy import sparse

Solution = tuple[np.ndarray, np.ndarray | float]
Fit = Callable[[float], Solution]

THREADS = 2
MANY = 100_000  # iterations
LARGEST_HESSIAN = 5_000  # columns; beyond this a single factorisation loses the race
MODULES = ["sklearn.linear_model", "sklearn.svm", "liblinear.liblinearutil", "glum", "skglm", "snapml"]
MODULES += ["cyanure.estimators"]


def ladder(loosest: int, tightest: int) -> tuple[float, ...]:
    """Tolerances from 10^loosest to 10^tightest, two to a decade: 1e-1, 3e-2, 1e-2, ..."""
    steps = [float(f"{digit}e{power}") for power in range(loosest, tightest - 1, -1) for digit in (3, 1)]
    return tuple(steps[1:])


DIRECT = (0.0,)  # a factorisation has no tolerance


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[[Problem], Fit]
    tolerances: tuple[float, ...] = ladder(-1, -9)
    compiles: bool = False  # its first call runs a JIT compiler
    overwrites_X: bool = False  # it is spared a copy, so each run needs a fresh `prepare`


def by_columns(X: Matrix) -> Any:
    return np.array(X, order="F") if isinstance(X, np.ndarray) else X.tocsc()


def fit_estimator(estimator: Callable[..., Any], X: Any, y: np.ndarray, tol_name: str = "tol") -> Fit:
    def fit(tol: float) -> Solution:
        model = estimator(**{tol_name: tol})
        model.fit(X, y)
        coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
        return coef, getattr(model, "intercept_", 0.0)

    return fit


def elastic_net(p: Problem) -> tuple[float, float]:
    """The penalty as a total strength and the share of it that is l1."""
    strength = p.l1 + p.l2
    return strength, p.l1 / strength if strength else 0.0


def hessian_fits(p: Problem) -> bool:
    return p.d * (int(p.y.max()) + 1 if p.loss == "softmax" else 1) <= LARGEST_HESSIAN


# scikit-learn


def sklearn_logistic(p: Problem, solver: str) -> Fit:
    from sklearn.linear_model import LogisticRegression

    strength, l1_ratio = elastic_net(p)
    options = {"alpha": p.n * strength, "l1_ratio": l1_ratio, "fit_intercept": p.intercept}
    estimator = partial(LogisticRegression, solver=solver, max_iter=MANY, random_state=0, **options)
    return fit_estimator(estimator, by_columns(p.X) if solver == "newton-cd" else p.X, p.y)


def sklearn_glm(p: Problem, solver: str) -> Fit:
    from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

    tweedie = partial(TweedieRegressor, power=p.loss_parameter, link="log")
    family = {"poisson": PoissonRegressor, "gamma": GammaRegressor, "tweedie": tweedie}[p.loss]
    alpha, l1_ratio = elastic_net(p)
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "fit_intercept": p.intercept, "max_iter": MANY}
    X = by_columns(p.X) if solver == "newton-cd" else p.X
    return fit_estimator(partial(family, solver=solver, **options), X, p.y)


def sklearn_ridge(p: Problem, solver: str) -> Fit:
    from sklearn.linear_model import Ridge

    estimator = partial(Ridge, alpha=p.n * p.l2, fit_intercept=p.intercept, solver=solver, max_iter=MANY)
    return fit_estimator(estimator, p.X, p.y)


def sklearn_least_squares(p: Problem) -> Fit:
    from sklearn.linear_model import LinearRegression

    return fit_estimator(partial(LinearRegression, fit_intercept=p.intercept), p.X, p.y)


def sklearn_coordinate_descent(p: Problem, gram: bool) -> Fit:
    from sklearn.linear_model import ElasticNet

    alpha, l1_ratio = elastic_net(p)
    options = {"fit_intercept": p.intercept, "precompute": gram, "copy_X": False, "max_iter": MANY}
    return fit_estimator(partial(ElasticNet, alpha, l1_ratio=l1_ratio, **options), by_columns(p.X), p.y)


def sklearn_libsvm(p: Problem, densify: bool) -> Fit:
    from sklearn.svm import SVC

    X = p.X.toarray() if densify else p.X
    return fit_estimator(partial(SVC, kernel="linear", C=1 / (p.n * p.l2), cache_size=2000), X, p.y)


def sklearn_peers(p: Problem) -> Iterator[Peer]:
    solvers = ["newton-cd-gram"] * hessian_fits(p) + ["newton-cd"]
    if not p.l1:
        solvers = ["newton-cholesky"] * hessian_fits(p) + ["newton-cg", "lbfgs", *solvers]
    if p.loss in ("logistic", "softmax"):
        solvers += ["saga"] if p.l1 else ["sag", "saga"]
        if p.loss == "logistic" and not p.intercept and not (p.l1 and p.l2):
            solvers.append("liblinear")  # it would penalise an intercept
        for solver in solvers:
            yield Peer(f"sklearn/{solver}", partial(sklearn_logistic, solver=solver))
    elif p.loss in ("poisson", "gamma", "tweedie"):
        for solver in solvers:
            yield Peer(f"sklearn/{solver}", partial(sklearn_glm, solver=solver), ladder(0, -9))
    elif p.loss == "squared" and p.l1:
        if p.is_dense and hessian_fits(p):
            yield Peer("sklearn/cd-gram", partial(sklearn_coordinate_descent, gram=True), overwrites_X=True)
        yield Peer("sklearn/cd", partial(sklearn_coordinate_descent, gram=False), overwrites_X=True)
    elif p.loss == "squared":
        if p.is_dense and hessian_fits(p):
            yield Peer("sklearn/cholesky", partial(sklearn_ridge, solver="cholesky"), DIRECT)
        if p.is_dense and not p.l2:
            yield Peer("sklearn/lstsq", sklearn_least_squares, DIRECT)
        for solver in ("sparse_cg", "lsqr", "sag"):
            yield Peer(f"sklearn/{solver}", partial(sklearn_ridge, solver=solver))
    elif p.loss == "hinge" and p.intercept and not p.l1:  # the only peer with this unpenalised intercept
        yield Peer("sklearn/libsvm", partial(sklearn_libsvm, densify=False))
        if not p.is_dense and hessian_fits(p):
            yield Peer("sklearn/libsvm-dense", partial(sklearn_libsvm, densify=True))


# LIBLINEAR

# Its -s option for each loss and method
LIBLINEAR_SOLVERS = {
    "logistic": {"primal": 0, "dual": 7, "l1": 6},
    "squared_hinge": {"primal": 2, "dual": 1, "l1": 5},
    "hinge": {"dual": 3},
    "squared": {"primal": 11, "dual": 12},
}
LIBLINEAR_SERIAL_ONLY = (7, 12)


def liblinear(p: Problem, solver: int, threads: int) -> Fit:
    from liblinear.liblinearutil import parameter, problem, train

    rows = problem(p.y, sparse.csr_matrix(p.X, dtype=np.float64), bias=1 if p.intercept else -1)
    cost = (0.5 if p.loss == "squared" else 1) / (p.n * (p.l1 or p.l2))  # its squared loss is not halved
    options = f"-q -s {solver} -c {cost!r} -p 0"
    options += " -B 1 -R" * p.intercept + f" -m {threads}" * (threads > 1)

    def fit(tol: float) -> Solution:
        model = train(rows, parameter(f"{options} -e {tol}"))
        sign = 1 if p.loss == "squared" else model.label[0]  # its weights point to the first label
        w = sign * np.ctypeslib.as_array(model.w, (p.d + p.intercept,))
        return w[: p.d], w[-1] if p.intercept else 0.0

    return fit


def liblinear_peers(p: Problem) -> Iterator[Peer]:
    if bool(p.l1) == bool(p.l2):
        return
    for method, solver in LIBLINEAR_SOLVERS.get(p.loss, {}).items():
        if (method == "l1") != bool(p.l1) or (method == "dual" and p.intercept):
            continue
        tolerances = ladder(0 if method == "dual" else -1, -9)
        threads = 1 if solver in LIBLINEAR_SERIAL_ONLY else THREADS
        yield Peer(f"liblinear/{method}", partial(liblinear, solver=solver, threads=threads), tolerances)
        if threads > 1 and method != "primal":  # threaded coordinate descent is another algorithm
            yield Peer(f"liblinear/{method}-serial", partial(liblinear, solver=solver, threads=1), tolerances)


# glum

GLUM_FAMILIES = {"squared": "normal", "logistic": "binomial", "poisson": "poisson", "gamma": "gamma"}


def glum(p: Problem, solver: str, split: bool = False) -> Fit:
    import tabmat
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    X = tabmat.from_csc(p.X.tocsc()) if split else by_columns(p.X)  # split: full columns are stored dense
    y = (p.y > 0 if p.loss == "logistic" else p.y).astype(p.X.dtype)
    family = TweedieDistribution(p.loss_parameter) if p.loss == "tweedie" else GLUM_FAMILIES[p.loss]
    alpha, l1_ratio = elastic_net(p)
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "fit_intercept": p.intercept, "max_iter": 10_000}
    estimator = partial(GeneralizedLinearRegressor, family=family, solver=solver, **options)
    return fit_estimator(estimator, X, y, tol_name="gradient_tol")


def glum_peers(p: Problem) -> Iterator[Peer]:
    if p.loss not in (*GLUM_FAMILIES, "tweedie"):
        return
    if hessian_fits(p):
        irls = "irls-cd" if p.l1 else "irls-ls"
        yield Peer("glum/irls", partial(glum, solver=irls), ladder(0, -9))
        if not p.is_dense:
            yield Peer("glum/irls-split", partial(glum, solver=irls, split=True), ladder(0, -9))


# skglm


def skglm(p: Problem, solver: str) -> Fit:
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    X = by_columns(p.X)
    huber = partial(datafits.Huber, p.loss_parameter)
    datafit = {"squared": datafits.Quadratic, "logistic": datafits.Logistic, "huber": huber}[p.loss]
    penalty = penalties.L1_plus_L2(*elastic_net(p)) if p.l2 else penalties.L1(p.l1)
    method = {"anderson-cd": solvers.AndersonCD, "prox-newton": solvers.ProxNewton}[solver]

    def estimator(tol: float) -> Any:
        return GeneralizedLinearEstimator(
            datafit(), penalty, method(tol=tol, max_iter=MANY, fit_intercept=p.intercept)
        )

    return fit_estimator(estimator, X, p.y)


def skglm_peers(p: Problem) -> Iterator[Peer]:
    # Its working sets need a sparse solution to pay, but no other peer has Huber's loss with a fixed delta.
    if p.loss == "huber" or (p.loss == "squared" and p.l1):
        yield Peer("skglm/anderson-cd", partial(skglm, solver="anderson-cd"), compiles=True)
    if p.loss == "logistic" and p.l1:
        yield Peer("skglm/prox-newton", partial(skglm, solver="prox-newton"), compiles=True)


# Cyanure

CYANURE_LOSSES = {"squared": "square", "logistic": "logistic", "softmax": "logistic"}
CYANURE_LOSSES["squared_hinge"] = "sqhinge"


def cyanure(p: Problem, solver: str) -> Fit:
    from cyanure.estimators import Classifier, Regression

    scale = 0.5 if p.loss == "squared_hinge" else 1.0  # its squared hinge is halved
    if p.l1 and p.l2:
        options = {"penalty": "elasticnet", "lambda_1": scale * p.l1, "lambda_2": scale * p.l2}
    else:
        options = {"penalty": "l1" if p.l1 else "l2", "lambda_1": scale * (p.l1 or p.l2)}
    options |= {"fit_intercept": p.intercept, "max_iter": 10_000, "n_threads": THREADS, "verbose": False}
    model = Regression if p.loss == "squared" else partial(Classifier, loss=CYANURE_LOSSES[p.loss])
    fit = fit_estimator(partial(model, solver=solver, **options), p.X, p.y.astype(p.X.dtype))

    def fit_with_classes_in_rows(tol: float) -> Solution:
        coef, intercept = fit(tol)
        return coef.T if coef.shape[0] == p.d else coef, intercept

    return fit_with_classes_in_rows


def cyanure_peers(p: Problem) -> Iterator[Peer]:
    if p.loss in CYANURE_LOSSES and (p.l1 or p.l2):
        for solver in ("auto", "catalyst-miso", "qning-ista"):
            # Its tolerance bounds the relative gap itself, so there is no call for a very tight one.
            yield Peer(f"cyanure/{solver}", partial(cyanure, solver=solver), ladder(-1, -7))


# Snap ML


def snapml(p: Problem, threads: int) -> Fit:
    from snapml import LogisticRegression, SupportVectorMachine

    model = LogisticRegression if p.loss == "logistic" else partial(SupportVectorMachine, loss=p.loss)
    estimator = partial(model, regularizer=p.n * p.l2, n_jobs=threads, max_iter=MANY, random_state=0)
    return fit_estimator(estimator, p.X.astype(np.float32), p.y.astype(np.float32))


def snapml_peers(p: Problem) -> Iterator[Peer]:
    if find_spec("snapml") is None:  # it has no build for recent Pythons, and no source
        return
    if p.loss in ("logistic", "hinge") and not p.l1 and not p.intercept:  # it would penalise an intercept
        yield Peer("snapml/dual", partial(snapml, threads=THREADS))
        yield Peer("snapml/dual-serial", partial(snapml, threads=1))


def in_float64(peer: Peer) -> Peer:
    def prepare(p: Problem) -> Fit:
        return peer.prepare(replace(p, X=p.X.astype(np.float64)))

    return replace(peer, name=f"{peer.name}-float64", prepare=prepare)


def peers_for(problem: Problem) -> dict[str, Peer]:
    """Every peer that can minimise this objective, by name."""
    libraries = (sklearn_peers, glum_peers, liblinear_peers, cyanure_peers, snapml_peers, skglm_peers)
    peers = [peer for library in libraries for peer in library(problem)]
    if problem.X.dtype == np.float32:  # single precision may keep a peer from the finishing line
        peers += [in_float64(peer) for peer in peers if not peer.name.startswith(("liblinear", "snapml"))]
    return {peer.name: peer for peer in peers}
