"""LBFGS and TrustRegion on Python functions beside SciPy's, and custom losses beside a built-in one."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from report import duration, print_header, print_row
from scipy import optimize, sparse, special
from timing import repeat, timed

# isort: split
import sgfast as sg

SIZES = 2, 100, 10_000, 1_000_000
ACCURACY = 1e-6  # In every variable. sgfast runs at its defaults, and SciPy as loosely as reaches this.
TOLERANCES = [10.0**-digits for digits in range(2, 13)]


def rosenbrock(x: np.ndarray) -> tuple[float, np.ndarray]:
    """The extended Rosenbrock function: a valley in each pair of variables, with its minimum at 1."""
    first, second = x[::2], x[1::2]
    across, along = second - first**2, 1 - first
    gradient = np.empty_like(x)
    gradient[::2], gradient[1::2] = -400 * first * across - 2 * along, 200 * across
    return (100 * across**2 + along**2).sum(), gradient


def rosenbrock_product(x: np.ndarray, v: np.ndarray) -> np.ndarray:
    first, second = x[::2], x[1::2]
    product = np.empty_like(x)
    product[::2] = (1200 * first**2 - 400 * second + 2) * v[::2] - 400 * first * v[1::2]
    product[1::2] = 200 * v[1::2] - 400 * first * v[::2]
    return product


def scipy_solution(method: str, x0: np.ndarray, tol: float) -> np.ndarray:
    if method == "L-BFGS-B":
        return optimize.minimize(rosenbrock, x0, jac=True, method=method, options={"gtol": tol, "ftol": 0}).x
    return optimize.minimize(rosenbrock, x0, jac=True, hessp=rosenbrock_product, method=method, tol=tol).x


def best_time(solve: Callable[[], Any]) -> tuple[float, Any]:
    return repeat(lambda: timed(solve))[0]


def scipy_time(method: str, x0: np.ndarray) -> float:
    # Every pair of variables follows the same path, so a short problem shows which tolerances are too loose.
    for tol in TOLERANCES:
        per_pair = tol if method == "L-BFGS-B" else tol * math.sqrt(len(x0) / 2)
        if np.abs(scipy_solution(method, x0[:2], tol) - 1).max() <= ACCURACY:
            seconds, x = best_time(partial(scipy_solution, method, x0, per_pair))
            if np.abs(x - 1).max() <= ACCURACY:
                return seconds
    return math.inf


def race_functions(sizes: list[int]) -> None:
    races = (
        (sg.LBFGS(), sg.Function(rosenbrock), ["L-BFGS-B"]),
        (sg.TrustRegion(), sg.Function(rosenbrock, hessp=rosenbrock_product), ["trust-ncg", "trust-krylov"]),
    )
    print_header("method", "variables", "sgfast", "its error", "SciPy's fastest", "its time", "ratio")
    for method, problem, peers in races:
        for size in sizes:
            x0 = np.tile([-1.2, 1.0], size // 2)
            ours, result = best_time(partial(sg.minimize, problem, method, x0=x0))
            theirs, peer = min((scipy_time(peer, x0), peer) for peer in peers)
            error, ratio = f"{np.abs(result.x - 1).max():.0e}", f"{theirs / ours:.2f}x"
            print_row(
                type(method).__name__, f"{size:,}", duration(ours), error, peer, duration(theirs), ratio
            )


def numpy_logistic(z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    p = special.expit(z)
    return np.logaddexp(0, z) - y * z, p - y, p * (1 - p)


@numba.cfunc("float64(float64, float64, CPointer(float64))", error_model="numpy")
def compiled_logistic(z: float, y: float, derivatives: Any) -> float:
    odds = math.exp(-abs(z))
    likely = 1 / (1 + odds)
    derivatives[0] = 0.5 + math.copysign(likely - 0.5, z) - y
    derivatives[1] = odds * likely * likely
    return math.log(1 + odds) + 0.5 * (z + abs(z)) - y * z


def race_losses() -> None:
    rng = np.random.default_rng(0)
    losses = "logistic", sg.losses.Custom(compiled_logistic), sg.losses.Custom(numpy_logistic)
    print_header("rows x features", "built-in", "Numba cfunc", "times as long", "NumPy", "times as long")
    for rows, features, density in (500_000, 20, 1), (200_000, 100, 1), (50_000, 500, 1), (30_000, 120, 0.1):
        X = rng.standard_normal((rows, features))
        if density < 1:
            X = sparse.csr_array(X * (rng.random(X.shape) < density))
        y = rng.random(rows) < special.expit(X.sum(axis=1) / math.sqrt(features))
        built_in, *custom = (
            best_time(partial(sg.minimize, sg.LinearModel(X, y, loss=loss, l2=1 / rows)))[0]
            for loss in losses
        )
        cells = [cell for seconds in custom for cell in (duration(seconds), f"{seconds / built_in:.2f}")]
        print_row(f"{rows:,} x {features}{' CSR' * (density < 1)}", duration(built_in), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["functions", "losses"])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="even numbers of variables")
    arguments = parser.parse_args()
    if arguments.only != "losses":
        race_functions(arguments.sizes)
    if arguments.only != "functions":
        race_losses()


if __name__ == "__main__":
    main()
