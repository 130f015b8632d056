"""Softmax with l1, at sizes where its Hessian is sampled among single coefficients, or learnt."""

import numpy as np
import pytest
from reference import Reference
from scipy import sparse

import sgfast as sg

ROWS, FEATURES, CLASSES = 5000, 110, 7


def classes_data(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, FEATURES)) + rng.normal(size=(ROWS, 3)) @ rng.normal(size=(3, FEATURES))
    scores = X @ (rng.normal(size=(FEATURES, CLASSES)) * (rng.random((FEATURES, CLASSES)) < 0.1))
    return rng, X, (scores / 2 + rng.gumbel(size=scores.shape)).argmax(axis=1)


def assert_solved(reference):
    """An exact Newton step, among all the coefficients that are free or want to be, must gain nothing."""
    result = sg.minimize(reference.model(), tol=1e-10)
    x, gradient = result.x, reference.gradient(result.x)
    l1 = np.repeat(reference.lasso, len(x) // len(reference.lasso))
    moves = (x != 0) | (np.abs(gradient) > l1)
    slopes = (gradient + l1 * np.sign(np.where(x == 0, -gradient, x)))[moves]
    hessian = reference.hessian(x)[np.ix_(moves, moves)]
    roots = np.sqrt(hessian.diagonal())
    step = np.linalg.lstsq(hessian / np.outer(roots, roots), slopes / roots, rcond=1e-12)[0] / roots
    assert result.converged
    assert slopes @ step / 2 < 1e-10 * result.fun
    return result


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l2", [0, 1e-3])
def test_correlated_columns_take_few_passes(l2, intercept):
    _, X, y = classes_data(0)
    assert assert_solved(Reference(X, y, "softmax", l1=5e-4, l2=l2, intercept=intercept)).n_passes < 100


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_rare_and_raw_columns_with_weights_and_penalties_of_their_own(layout):
    rng, X, y = classes_data(1)
    X[:, 10:] *= rng.random((ROWS, FEATURES - 10)) < np.geomspace(0.002, 0.5, FEATURES - 10)
    X[:, 1:3] = 1e3 * X[:, 1:3] + 50
    l1 = 1e-4 * rng.lognormal(size=FEATURES) * (np.arange(FEATURES) > 1)
    assert_solved(Reference(layout(X), y, "softmax", l1=l1, sample_weight=rng.lognormal(size=ROWS)))


@pytest.mark.parametrize("difference", [1e-1, 1e-4])
@pytest.mark.parametrize("rows", [20, ROWS])
def test_twins_that_a_sample_or_single_precision_would_confuse(rows, difference):
    rng, X, y = classes_data(2)
    X[:, 1] = X[:, 0]
    X[:rows, 1] += difference * ((y[:rows] == 0) + rng.normal(size=rows))
    l1 = np.where(np.arange(FEATURES) < 2, 1e-4 * difference, 5e-4)
    assert_solved(Reference(X, y, "softmax", l1=l1))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_weak_penalty_on_many_classes_is_met_by_gradients_alone(layout):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(ROWS, 80)) * (rng.random((ROWS, 80)) < 0.3) * rng.lognormal(size=80)
    y = (X / X.std(axis=0) @ rng.normal(size=(80, 20)) / 10 + rng.gumbel(size=(ROWS, 20))).argmax(axis=1)
    X[:, 0] = 0.7
    l1 = 1e-4 * (np.arange(80) > 1)
    result = assert_solved(Reference(layout(X), y, "softmax", l1=l1, sample_weight=rng.integers(1, 3, ROWS)))
    assert result.n_passes < 2 * result.n_iter and np.abs(result.x).max() < 1e3
