"""Fits on word counts, where Newton's step for a rare word can be wild."""

import numpy as np
import pytest
from reference import word_counts
from scipy import sparse

import sgfast as sg


def violation(problem, x):
    """How far x is from the conditions for an optimum, as a share of the penalty."""
    gradient = problem.gradient(x)
    penalty = np.repeat(np.append(np.full(problem.n_features, problem.l1), 0), problem.n_outputs)
    excess = np.where(x == 0, np.abs(gradient) - penalty, np.abs(gradient + penalty * np.sign(x)))
    return excess.max() / problem.l1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
def test_the_optimum_is_reached(loss, seed):
    X, y = word_counts(1500, 3000, 20, seed)
    y = {"logistic": y == 3, "softmax": np.minimum(y, 2), "poisson": 5 * (y == 3)}[loss]
    problem = sg.LinearModel(X, y, loss=loss, l1=1 / len(y))
    result = sg.minimize(problem)
    assert result.converged
    assert violation(problem, result.x) < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_a_lasso_on_near_twins_gives_up_coordinate_descent(seed):
    X, _ = word_counts(1500, 4000, 2, seed)
    rng, twins = np.random.default_rng(seed), X[:, 1:21]
    twins.data *= 1 + 1e-5 * rng.normal(size=twins.nnz)
    y = twins.sum(axis=1) / 10 + rng.normal(size=1500)
    problem = sg.LinearModel(sparse.hstack([X, twins]), y, loss="squared", l1=0.005)
    result = sg.minimize(problem, max_iter=25)
    assert result.converged
    assert violation(problem, result.x) < 1e-3


@pytest.mark.parametrize("classes", [2, 6])
def test_separable_documents_are_mostly_found_out_in_few_passes(classes):
    """Where a weak penalty leaves some rows unseparated, the count is erratic."""
    shares = []
    for seed in range(5):
        X, y = word_counts(3000, 20_000, classes, seed)
        problem = sg.LinearModel(X, y, loss="softmax" if classes > 2 else "logistic")
        with pytest.warns(sg.ConvergenceWarning, match="separable"):
            result, direct = sg.minimize(problem), sg.minimize(problem, sg.NewtonCG("diagonal"))
        assert result.status is sg.Status.NO_OPTIMUM
        assert problem.value(result.x) < np.log(2) / len(y)
        assert result.n_iter < result.n_passes
        shares.append(result.n_passes / direct.n_passes)
    assert np.median(shares) < 1 / 3

    early = sg.minimize(problem, max_epochs=1)
    assert early.fun == pytest.approx(problem.value(early.x))
    assert not early.converged


@pytest.mark.parametrize("limit", [{"max_time": 100}, {"max_epochs": 10_000}, {"max_iter": 2**61}])
def test_a_limit_that_is_not_reached_changes_nothing(limit):
    problem = sg.LinearModel(*word_counts(3000, 20_000, 2), loss="logistic")
    with pytest.warns(sg.ConvergenceWarning, match="separable"):
        limited, free = sg.minimize(problem, **limit), sg.minimize(problem)
    assert np.array_equal(limited.x, free.x)
