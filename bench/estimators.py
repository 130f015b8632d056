"""`fit` and `predict` on the iris data, beside scikit-learn's, with both at their defaults."""

import timeit
import warnings
from functools import partial
from typing import Any

from report import duration, print_header, print_row
from sklearn import linear_model, svm
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_limits

from sgfast import estimators

X, SPECIES = load_iris(return_X_y=True)


def seconds(estimator: Any) -> tuple[float, float]:
    """Classifiers tell the species, and regressors the width of the petal from the other measures."""
    features, y = (X, SPECIES) if is_classifier(estimator) else (X[:, :3].copy(), X[:, 3].copy())
    fit = min(
        timeit.repeat(
            partial(estimator.fit, features, y), number=1, repeat=5 if hasattr(estimator, "cv") else 30
        )
    )
    return fit, min(timeit.repeat(partial(estimator.predict, features), number=1, repeat=100))


def main() -> None:
    warnings.simplefilter("ignore")
    threadpool_limits(1)  # On data this small, threads only slow scikit-learn down.
    print_header("estimator", "fit", "scikit-learn's", "ratio", "predict", "scikit-learn's", "ratio")
    for name in estimators.__all__:
        if peer := getattr(linear_model, name, None) or getattr(svm, name, None):
            cells = []
            for ours, theirs in zip(seconds(getattr(estimators, name)()), seconds(peer()), strict=True):
                cells += [
                    duration(ours),
                    duration(theirs),
                    f"{theirs / ours:.1f}x" + " (missed)" * (theirs < ours),
                ]
            print_row(name, *cells)


if __name__ == "__main__":
    main()
