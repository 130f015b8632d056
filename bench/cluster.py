"""fashion-shirt in memory, from a stream, and on two one-thread Dask workers beside dask-ml."""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import shortlist
from dask_glm.regularizers import L2
from dask_ml.linear_model import LogisticRegression
from distributed import Client, LocalCluster, wait
from jobs import JOBS, Problem
from objective import GAP, objective, relative_gap
from peers import THREADS, Solution
from report import duration, print_header, print_row
from timing import repeat, timed

# isort: split
import sgfast as sg

JOB = "fashion-shirt"
BLOCKS = 8

# Newton's method and gradient descent take no penalty in dask-ml, so they cannot state this objective.
PEERS = {  # The solver, whether the columns are standardised, and further options.
    "lbfgs": ("lbfgs", False, {}),
    "lbfgs-standardised": ("lbfgs", True, {}),
    "admm": ("admm", True, {"abstol": 0, "reltol": 0, "rho": 10}),
    "proximal_grad": ("proximal_grad", True, {}),
}


class WeightedL2(L2):
    """dask-ml penalises the intercept and the standardised coefficients. Weights undo both."""

    name = "weighted l2"

    def __init__(self, weights: np.ndarray | None = None) -> None:
        self.weights = weights

    def f(self, beta: Any) -> Any:
        return (self.weights * beta**2).sum() / 2

    def gradient(self, beta: Any) -> Any:
        return self.weights * beta

    def proximal_operator(self, beta: Any, t: float) -> Any:
        return beta / (1 + t * self.weights)


class Contest:
    def __init__(self) -> None:
        self.problem: Problem = JOBS[JOB].load()
        self.best_value = shortlist.read(JOB).best_value
        self.in_memory = 0.0

    def gap(self, solution: Solution) -> float:
        return relative_gap(objective(self.problem, *solution), self.best_value)

    def report(self, name: str, seconds: float, solution: Solution, passes: str) -> None:
        self.in_memory = self.in_memory or seconds
        gap = self.gap(solution)
        missed = " (missed)" if gap > GAP else ""
        print_row(name, duration(seconds), f"{seconds / self.in_memory:.1f}x", f"{gap:.1e}{missed}", passes)

    def time_ours(self, name: str, build: Callable[[], sg.LinearModel]) -> None:
        def fit() -> tuple[Solution, sg.Result]:
            model = build()
            result = sg.minimize(model, tol=GAP, n_threads=THREADS)
            return model.split(result.x), result

        runs = [run for _ in range(2) for run in repeat(lambda: timed(fit))]
        seconds, (solution, result) = min(runs, key=lambda run: run[0])
        self.report(name, seconds, solution, f"{1 + result.n_passes:.0f}")

    def time_peer(self, name: str, client: Client, y: da.Array, patience: float) -> None:
        """Raises the limit on iterations until a fit reaches the gap or outlasts our patience.

        The peer gets its column of ones and its standardising for free, and so need not repeat them.
        """
        solver, is_standardised, options = PEERS[name]
        raw, ones = self.problem.X, np.ones(self.problem.d)
        means, scales = (raw.mean(axis=0), raw.std(axis=0)) if is_standardised else (0 * ones, ones)
        X = scattered(client, np.column_stack([(raw - means) / scales, np.ones(len(raw))]))
        penalty = WeightedL2(np.append(scales**-2.0, 0))
        iterations = 1 if solver == "admm" else 10
        while True:
            model = LogisticRegression(
                penalty,
                C=1 / (self.problem.l2 * self.problem.n),
                solver=solver,
                max_iter=iterations,
                tol=0,
                fit_intercept=False,
                solver_kwargs={"normalize": False, **options},
            )
            with warnings.catch_warnings(action="ignore"):
                seconds, _ = timed(lambda model=model: model.fit(X, y))
            coef = model.coef_[:-1] / scales
            solution = coef, model.coef_[-1] - coef @ means
            if seconds > patience or self.gap(solution) <= GAP:
                break
            iterations = int(iterations * 1.4 * patience / seconds) + 1
        self.report(f"dask-ml {name}", seconds, solution, f"{iterations} iterations")


def scattered(client: Client, array: np.ndarray) -> da.Array:
    workers = list(client.nthreads())
    blocks = [
        da.from_delayed(client.scatter(block, workers=workers[k % 2], hash=False), block.shape, block.dtype)
        for k, block in enumerate(np.split(array, BLOCKS))
    ]
    result = da.concatenate(blocks).persist()
    wait(result)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--patience", type=float, default=12, help="the seconds that a peer gets, at least")
    arguments = parser.parse_args()

    contest = Contest()
    problem = contest.problem
    pieces = list(zip(np.split(problem.X, BLOCKS), np.split(problem.y, BLOCKS), strict=True))
    print_header("fit", "time", "of in-memory", "gap", "passes")
    contest.time_ours("in memory", lambda: sg.LinearModel(problem.X, problem.y, **problem.arguments))
    contest.time_ours("stream", lambda: sg.LinearModel.from_chunks(lambda: pieces, **problem.arguments))
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        X, y = scattered(client, problem.X), scattered(client, 1.0 * (problem.y > 0))
        contest.time_ours("two workers", lambda: sg.LinearModel(X, y, **problem.arguments))
        for name in arguments.peers:
            contest.time_peer(name, client, y, arguments.patience)


if __name__ == "__main__":
    main()
