"""Ten epochs of sgfast's default SGD beside scikit-learn's SGDClassifier, from raw arrays."""

import argparse
from collections.abc import Callable

import shortlist
from datasets import MissingData
from jobs import JOBS, Problem
from objective import objective, relative_gap
from peers import THREADS, Solution
from report import duration, print_header, print_row
from search import log
from sklearn.linear_model import SGDClassifier
from timing import repeat, timed

# isort: split
import sgfast as sg

EPOCHS = 10
TARGETS = {"fashion-shirt": 3, "imdb": 2, "a9a": 2, "flights-late": 2}


def fit_sgfast(problem: Problem) -> Solution:
    model = sg.LinearModel(problem.X, problem.y, **problem.arguments)
    return model.split(sg.minimize(model, sg.SGD(), max_epochs=EPOCHS, n_threads=THREADS).x)


def fit_sklearn(problem: Problem) -> Solution:
    model = SGDClassifier(
        loss="log_loss",
        alpha=problem.l2,
        fit_intercept=problem.intercept,
        max_iter=EPOCHS,
        tol=None,
        random_state=0,
    ).fit(problem.X, problem.y)
    return model.coef_, model.intercept_


def seconds_and_gap(
    fit: Callable[[Problem], Solution], problem: Problem, best_value: float
) -> tuple[float, float]:
    seconds, solution = repeat(lambda: timed(lambda: fit(problem)))[0]
    return seconds, relative_gap(objective(problem, *solution), best_value)


def compare(name: str) -> None:
    problem, best_value = JOBS[name].load(), shortlist.read(name).best_value
    our_seconds, our_gap = seconds_and_gap(fit_sgfast, problem, best_value)
    their_seconds, their_gap = seconds_and_gap(fit_sklearn, problem, best_value)
    ratio = their_seconds / our_seconds
    verdict = "" if ratio >= TARGETS[name] and our_gap < their_gap else " (missed)"
    ours, theirs = (duration(our_seconds), f"{our_gap:.2g}"), (duration(their_seconds), f"{their_gap:.2g}")
    print_row(name, *ours, *theirs, f"{ratio:.2f}x", f"{TARGETS[name]}x{verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TARGETS), metavar="JOB", help=", ".join(TARGETS))
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in TARGETS]:
        parser.error(f"unknown job {', '.join(unknown)}; choose from {', '.join(TARGETS)}")
    print_header("job", "sgfast", "its gap", "SGDClassifier", "its gap", "ratio", "target")
    for name in names:
        try:
            compare(name)
        except MissingData as reason:
            log(f"{name} is skipped: {reason}")


if __name__ == "__main__":
    main()
