"""Nonlinear least squares beside SciPy's `least_squares`: the NIST set, and fits with a million residuals."""

import argparse
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nist_nonlinear
import numpy as np
from peers import THREADS
from report import duration, print_header, print_row
from scipy.optimize import least_squares
from search import log
from timing import repeat, timed

# isort: split
import sgfast as sg

TARGET = 2
ROWS = 10**6
DIGITS = 6  # That a large fit must get right in every parameter.
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 100_000}


def ours(residuals, x0, jac=None, **options) -> tuple[np.ndarray, bool]:
    result = sg.minimize(sg.LeastSquares(residuals, jac=jac), x0=x0, n_threads=THREADS, **options)
    return result.x, result.converged


def scipy(residuals, x0, **options) -> tuple[np.ndarray, bool]:
    result = least_squares(residuals, x0, **options)
    return result.x, result.success


def best_of(call: Callable):
    return repeat(lambda: timed(call))[0]


def race_nist(data_folder: Path) -> None:
    references = [nist_nonlinear.load(data_folder, name) for name in nist_nonlinear.MODELS]
    runs = [(reference, start) for reference in references for start in reference.starts]
    contestants = {
        "sgfast": ours,
        "SciPy trf": scipy,
        "SciPy lm": partial(scipy, method="lm"),
        "SciPy trf, tight, 3-point": partial(scipy, jac="3-point", **TIGHT),
        "SciPy trf, tight, relative 3-point": partial(scipy, jac="3-point", diff_step=1e-5, **TIGHT),
        "SciPy lm, tight": partial(scipy, method="lm", **TIGHT),
        "SciPy lm, tight, relative 3-point": partial(
            scipy, method="lm", jac="3-point", diff_step=1e-5, **TIGHT
        ),
    }
    print_header(f"NIST, {len(runs)} runs", "4 digits", "6 digits", "false successes", "time")
    for name, fit in contestants.items():
        seconds, fits = best_of(lambda fit=fit: [fit(reference.residuals, x0) for reference, x0 in runs])
        digits = np.array(
            [nist_nonlinear.digits(x, run[0].parameters) for (x, _), run in zip(fits, runs, strict=True)]
        )
        claims = np.array([claim for _, claim in fits])
        counts = (digits >= 4).sum(), (digits >= 6).sum(), (claims & ~(digits >= 4)).sum()
        print_row(name, *map(str, counts), duration(seconds))


def large_fits():
    """Each is a name, a model, its Jacobian or None, the truth and a start."""
    t = np.linspace(0, 10, ROWS)

    def decay(p):
        return p[0] * np.exp(-p[1] * t) + p[2]

    def decay_jacobian(p):
        shape = np.exp(-p[1] * t)
        return np.column_stack([shape, -p[0] * t * shape, np.ones_like(t)])

    def peak(p):
        return p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-(((t - p[3]) / p[4]) ** 2))

    yield "decay, 3 parameters", decay, None, [2, 0.7, 0.5], [1, 1, 0]
    yield "the same with jac", decay, decay_jacobian, [2, 0.7, 0.5], [1, 1, 0]
    yield "peak on a decay, 5 parameters", peak, None, [2, 0.7, 1, 5, 0.8], [1, 1, 0.5, 4.5, 1]


def race_large(name, model, jac, truth, x0) -> None:
    y = model(truth) + 0.05 * np.random.default_rng(0).normal(size=ROWS)

    def residuals(p):
        return model(p) - y

    default_seconds, (best, _) = best_of(lambda: ours(residuals, x0, jac))

    def seconds_to_accuracy(fit, **options) -> float:
        seconds, (x, _) = best_of(lambda: fit(residuals, x0, **options))
        assert nist_nonlinear.digits(x, best) >= DIGITS, f"{name}: {options} is too loose"
        return seconds

    # Every contestant stops at a relative change of 1e-8, which is SciPy's default.
    our_seconds = seconds_to_accuracy(ours, jac=jac, tol=1e-8)
    cells = []
    for method in "trf", "lm":
        seconds = seconds_to_accuracy(scipy, jac=jac or "2-point", method=method)
        ratio = seconds / our_seconds
        cells.append(f"{duration(seconds)}, {ratio:.1f}x{' (missed)' if ratio < TARGET else ''}")
    print_row(name, duration(default_seconds), duration(our_seconds), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["nist", "large"], help="by default, both")
    part = parser.parse_args().part
    warnings.simplefilter("ignore")
    if part != "large":
        if "SGFAST_DATA" in os.environ:
            race_nist(Path(os.environ["SGFAST_DATA"]))
        else:
            log("NIST is skipped: SGFAST_DATA does not name the folder of real data sets")
    if part != "nist":
        print()
        print_header(f"{ROWS:,} residuals", "sgfast", "sgfast, tol=1e-8", "SciPy trf", "SciPy lm")
        for fit in large_fits():
            race_large(*fit)


if __name__ == "__main__":
    main()
