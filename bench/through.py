"""The ways in which a job can reach sgfast: two entrances, and three layouts of X."""

from collections.abc import Callable
from typing import Any

import datasets
import numpy as np
from jobs import Job, Problem
from objective import GAP
from peers import THREADS

# All that sgfast is timed for: from X to ((coef, intercept), result).
Fit = Callable[[Any], tuple[Any, Any]]


def through_minimize(problem: Problem) -> Fit:
    import sgfast as sg

    def fit(X: Any) -> tuple[Any, Any]:
        model = sg.LinearModel(X, problem.y, **problem.arguments)
        result = sg.minimize(model, tol=GAP, n_threads=THREADS)
        return model.split(result.x), result

    return fit


def through_estimators(problem: Problem) -> Fit:
    from threadpoolctl import threadpool_limits

    estimator = estimator_for(problem).set_params(fit_intercept=problem.intercept, tol=GAP)
    threadpool_limits(THREADS)

    def fit(X: Any) -> tuple[Any, Any]:
        estimator.fit(X, problem.y)
        return (estimator.coef_, estimator.intercept_), estimator.result_

    return fit


def estimator_for(problem: Problem) -> Any:
    from sgfast import estimators

    alpha = problem.l1 + problem.l2
    l1_ratio, C = (problem.l1 / alpha, 1 / (alpha * problem.n)) if alpha else (0.0, np.inf)
    match problem.loss:
        case "logistic" | "softmax":
            return estimators.LogisticRegression(C=C, l1_ratio=l1_ratio)
        case "hinge" | "squared_hinge":
            return estimators.LinearSVC("l1" if problem.l1 else "l2", problem.loss, C=C)
        case "squared":
            return estimators.ElasticNet(alpha, l1_ratio=l1_ratio) if alpha else estimators.LinearRegression()
        case "poisson" | "gamma" | "tweedie":
            power = {"poisson": 1, "gamma": 2}.get(problem.loss, problem.loss_parameter)
            return estimators.TweedieRegressor(power=power, alpha=alpha, l1_ratio=l1_ratio)
    raise ValueError(f"no estimator has the {problem.loss} loss")


ENTRANCES = {"minimize": through_minimize, "estimators": through_estimators}
LAYOUTS = "rows", "fortran", "frame"


def claims_table() -> Any:
    return datasets.read_table(datasets.data_file("tables/freMTPL2freq.csv.gz"))


# The jobs that come from tables, with their categorical and their numeric columns.
TABLES = {
    "flights-late": (
        datasets.flights_table,
        "carrier origin dest month day hour tailnum",
        "distance dep_delay",
    ),
    "flights-poisson": (datasets.flights_table, "carrier origin dest month hour", "distance"),
    "claims-poisson": (
        claims_table,
        "Area VehPower VehAge DrivAge VehBrand VehGas Region",
        "BonusMalus Density Exposure",
    ),
}


def in_layout(job: Job, problem: Problem, layout: str, categories: bool) -> Any:
    """A sparse X stays as it is, unless it encodes a table and the entrance takes `categories`."""
    if layout == "frame" and categories and job.name in TABLES:
        read, categorical, numeric = TABLES[job.name]
        return read()[f"{categorical} {numeric}".split()].astype(
            dict.fromkeys(categorical.split(), "category")
        )
    if layout == "rows" or not problem.is_dense:
        return problem.X
    if layout == "fortran":
        return np.asfortranarray(problem.X)
    import pandas as pd

    return pd.DataFrame({f"x{j}": column for j, column in enumerate(problem.X.T)})
