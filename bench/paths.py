"""Penalty paths and five-fold cross-validation beside scikit-learn, glum and skglm, at equal accuracy."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import datasets
import numpy as np
from joblib import Parallel, delayed
from jobs import Job, Problem, libsvm
from objective import GAP, losses, objective, relative_gap
from peers import GLUM_FAMILIES, MANY, THREADS, Solution, by_columns, ladder
from report import duration, print_header, print_row
from search import log
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits
from timing import repeat, timed

# isort: split
import sgfast as sg
from sgfast import estimators

TARGET = 3
FOLDS = KFold(5, shuffle=True, random_state=0)

# From a problem whose penalty is 1, some strengths and a tolerance, to a solution for each strength.
PeerPath = Callable[[Problem, np.ndarray, float], list[Solution]]


def warm_started(model: Any, p: Problem, settings: list[dict[str, Any]]) -> list[Solution]:
    fits = (model.set_params(**setting).fit(p.X, p.y) for setting in settings)
    return [(fit.coef_.copy(), np.copy(fit.intercept_)) for fit in fits]


def sklearn_lasso(p: Problem, strengths: np.ndarray, tol: float) -> list[Solution]:
    from sklearn.linear_model import lasso_path

    means, mean = np.asarray(p.X.mean(axis=0)).ravel(), p.y.mean()
    X, centring = (p.X - means, {}) if p.is_dense else (p.X, {"X_offset": means, "X_scale": np.ones(p.d)})
    coefs = lasso_path(X, p.y - mean, alphas=strengths, tol=tol, max_iter=MANY, copy_X=False, **centring)[1]
    return [(coef, mean - means @ coef) for coef in coefs.T]


def sklearn_glm(p: Problem, strengths: np.ndarray, tol: float) -> list[Solution]:
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    family = LogisticRegression if p.loss == "logistic" else PoissonRegressor
    model = family(l1_ratio=p.l1, solver="newton-cd-gram" if p.l1 else "newton-cholesky", tol=tol)
    alphas = strengths * (p.n if p.loss == "logistic" else 1)
    return warm_started(model.set_params(warm_start=True), p, [{"alpha": alpha} for alpha in alphas])


def glum(p: Problem, strengths: np.ndarray, tol: float) -> list[Solution]:
    from glum import GeneralizedLinearRegressor

    options = {"l1_ratio": p.l1, "gradient_tol": tol, "max_iter": 10_000}
    model = GeneralizedLinearRegressor(
        family=GLUM_FAMILIES[p.loss], alpha=list(strengths), alpha_search=True, **options
    )
    model.fit(p.X, 1.0 * (p.y > 0) if p.loss == "logistic" else p.y)
    return list(zip(model.coef_path_, model.intercept_path_, strict=True))


def skglm(p: Problem, strengths: np.ndarray, tol: float) -> list[Solution]:
    from skglm import Lasso, SparseLogisticRegression

    model = (Lasso if p.loss == "squared" else SparseLogisticRegression)(
        tol=tol, max_iter=MANY, warm_start=True
    )
    return warm_started(model, p, [{"alpha": strength} for strength in strengths])


@dataclass(frozen=True)
class PathJob:
    job: Job
    count: int
    ratio: float
    peers: dict[PeerPath, float]  # Each with the loosest tolerance that reaches the gap, the fastest first.


JOBS = {
    job.name: PathJob(job, *rest)
    for job, *rest in [
        (Job("claims-l1", datasets.claim_counts, "poisson", l1=1), 12, 1e-5, {glum: 1e-4, sklearn_glm: 1e-4}),
        (
            Job("a9a-l1", libsvm("a9a"), "logistic", l1=1),
            20,
            1e-3,
            {glum: 1e-4, sklearn_glm: 1e-4, skglm: 1e-6},
        ),
        (Job("a9a-l2", libsvm("a9a"), "logistic", l2=1), 10, 1e-8, {glum: 3e-4, sklearn_glm: 3e-6}),
        (
            Job("fashion-lasso", datasets.fashion_shirt_indicator, "squared", l1=1),
            50,
            1e-3,
            {sklearn_lasso: 3e-4},
        ),
        (Job("imdb-lasso", datasets.imdb, "squared", l1=1), 20, 1e-2, {skglm: 3e-6, sklearn_lasso: 1e-2}),
    ]
}


def our_path(p: Problem, strengths: np.ndarray, tol: float = GAP) -> list[Solution]:
    path = sg.path(sg.LinearModel(p.X, p.y, **p.arguments), strengths, tol=tol)
    return list(zip(path.coef, path.intercept, strict=True))


def our_cv(p: Problem, strengths: np.ndarray) -> None:
    if p.loss == "logistic":
        alphas = strengths * p.n * (1 - 1 / FOLDS.n_splits)
        model = estimators.LogisticRegressionCV(alphas=alphas, l1_ratios=[p.l1], scoring="neg_log_loss")
    else:
        model = estimators.TweedieRegressorCV(power=int(p.loss == "poisson"), alphas=strengths, l1_ratio=p.l1)
    model.set_params(cv=FOLDS, tol=GAP).fit(p.X, p.y)


def peer_fold(peer: PeerPath, p: Problem, strengths: np.ndarray, tol: float, train: Any, test: Any) -> None:
    warnings.simplefilter("ignore")
    X = p.X[train] if p.is_dense else p.X[train].tocsc()
    coefs, intercepts = zip(*peer(replace(p, X=X, y=p.y[train]), strengths, tol), strict=True)
    held_out = replace(p, X=p.X[test], y=p.y[test])
    for predictions in (held_out.X @ np.vstack(coefs).T + np.ravel(intercepts)).T:
        losses(held_out, predictions).mean()


def peer_cv(peer: PeerPath, p: Problem, strengths: np.ndarray, tol: float, processes: int) -> None:
    """Each fold's path and its scores. Unlike sgfast, a peer is spared the final fit."""
    Parallel(processes)(delayed(peer_fold)(peer, p, strengths, tol, *split) for split in FOLDS.split(p.X))


def values(p: Problem, strengths: np.ndarray, solutions: list[Solution]) -> np.ndarray:
    pairs = zip(strengths, solutions, strict=True)
    return np.array([objective(replace(p, l1=s * p.l1, l2=s * p.l2), *solution) for s, solution in pairs])


def compare(path_job: PathJob, with_cv: bool, search: bool) -> None:
    name, p = path_job.job.name, path_job.job.load()
    exact = sg.path(sg.LinearModel(p.X, p.y, **p.arguments), path_job.count, ratio=path_job.ratio, tol=1e-10)
    strengths, best = exact.strengths, np.array([result.fun for result in exact.results])

    def measure(path: Callable[[], list[Solution]]) -> tuple[float, float]:
        seconds, solutions = repeat(lambda: timed(path))[0]
        return seconds, relative_gap(values(p, strengths, solutions), best).max()

    finishers = []
    for peer, known_tol in list(path_job.peers.items())[: None if search else 1]:
        theirs = replace(p, X=by_columns(p.X))
        peer(replace(p, X=by_columns(p.X[::50]), y=p.y[::50]), strengths[:2], 1e-2)  # Compiles off the clock.
        for tol in (tol for tol in ladder(0, -10) if search or tol <= known_tol):
            seconds, gap = measure(partial(peer, theirs, strengths, tol))
            log(f"{name}: {peer.__name__} at {tol:.0e}: {duration(seconds)}, worst gap {gap:.1e}")
            if gap <= GAP:
                finishers.append((seconds, tol, peer))
            if gap <= GAP or (finishers and seconds > 2 * min(finisher[0] for finisher in finishers)):
                break
    their_seconds, tol, peer = min(finishers, key=lambda finisher: finisher[0])
    our_seconds, gap = measure(partial(our_path, p, strengths))

    times = {"path": (our_seconds, their_seconds)}
    if with_cv:
        # Starts the processes, and compiles in each, off the clock.
        peer_cv(peer, replace(p, X=p.X[::20], y=p.y[::20]), strengths[:2], 1e-2, THREADS)
        rivals = (partial(peer_cv, peer, p, strengths, tol, processes) for processes in (1, THREADS))
        sides = partial(our_cv, p, strengths), *rivals
        our_cv_seconds, *their_cv_seconds = (repeat(partial(timed, side))[0][0] for side in sides)
        times["CV"] = our_cv_seconds, min(their_cv_seconds)
    for task, (ours, others) in times.items():
        verdict = "" if others >= TARGET * ours and gap <= GAP else " (missed)"
        rival = f"{peer.__name__.partition('_')[0]} ({tol:.0e})"
        print_row(
            name,
            task,
            duration(ours),
            f"{gap:.0e}",
            rival,
            duration(others),
            f"{others / ours:.1f}x{verdict}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS), metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--no-cv", action="store_true", help="time only the paths")
    parser.add_argument("--search", action="store_true", help="try every peer, from its loosest tolerance")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in JOBS]:
        parser.error(f"unknown job {', '.join(unknown)}; choose from {', '.join(JOBS)}")
    warnings.simplefilter("ignore")
    threadpool_limits(THREADS)
    print_header("job", "task", "sgfast", "worst gap", "fastest peer (its tol)", "its time", "ratio")
    for name in options.names:
        try:
            compare(JOBS[name], not options.no_cv, options.search)
        except datasets.MissingData as reason:
            log(f"{name} is skipped: {reason}")


if __name__ == "__main__":
    main()
