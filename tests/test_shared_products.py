"""Least squares from products that the targets share, or from iterations on scaled columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls

import sgfast as sg
from sgfast import estimators as est
from sgfast.estimators._centred import Centred
from sgfast.estimators._probing import shortest_by_probing


def uneven_counts(rng, rows=1500, features=250):
    is_stored = rng.random((rows, features)) < 3 / (np.arange(features) + 3)
    return is_stored * rng.integers(1, 4, (rows, features)) * 10 ** rng.normal(size=features)


def probed(X, Y, intercept=True, weights=None):
    X = sparse.csr_array(X)
    models = [sg.LinearModel(X, y, loss="squared", intercept=intercept, sample_weight=weights) for y in Y.T]
    return shortest_by_probing(Centred(models), np.inf)


@pytest.mark.parametrize("twins", [0, 1, 3, 25])
@pytest.mark.parametrize("intercept", [True, False])
def test_probing_finds_the_rank_and_the_shortest_solution(twins, intercept):
    rng = np.random.default_rng(twins)
    X, weights = uneven_counts(rng), rng.integers(0, 4, 1500)
    X[:, 5], X[:, 6] = 3, 0
    X[:, 100 : 100 + twins] = 7 * X[:, 10 : 10 + twins]
    Y = X @ rng.normal(size=(250, 2)) + rng.normal(size=(1500, 2)) * [1, 0]
    coef, rank = probed(X, Y, intercept, weights)
    A, B = (np.sqrt(weights)[:, None] * (each - intercept * np.average(each, 0, weights)) for each in (X, Y))
    expected, _, expected_rank, _ = np.linalg.lstsq(A, B, 1e-11)
    assert rank == expected_rank
    assert_allclose(coef, expected.T, atol=1e-7)


@pytest.mark.parametrize("difference", [1e-5, 1e-7, 1e-9])
@pytest.mark.parametrize("signal", [1, 1e4])
def test_probing_does_not_drop_a_direction_that_is_only_nearly_free(difference, signal):
    rng = np.random.default_rng(0)
    X = uneven_counts(rng)
    X[:, 50] = X[:, 51] * (1 + difference * rng.normal(size=1500))
    y = signal * X @ rng.normal(size=250) + rng.normal(size=1500)
    found = probed(X, y[:, None])
    assert found is None or found[1] == 250


@pytest.mark.parametrize("estimator", [est.Ridge(0.0), est.Ridge([0.0] * 3), est.Lasso(0.0)], ids=repr)
@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
def test_no_penalty_gives_the_shortest_solution(estimator, shape):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=shape) * rng.uniform(0.1, 10, shape[1]), rng.normal(size=(shape[0], 3))
    X[:, 0] = 5 * X[:, 1]
    expected = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0), 1e-10)[0]
    assert_allclose(estimator.fit(X, Y).coef_, expected.T, atol=1e-10)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alphas", [[2.0] * 3, [0.0, 50.0, 3.0]])
def test_ridge_with_some_columns_or_targets_unpenalised(layout, alphas):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 6)) + 10, rng.normal(size=(400, 3)) + 1e6
    factors = np.array([0, 1, 0, 2, 1, 1.0])
    fit = est.Ridge(alphas, penalty_factor=factors).fit(layout(X), Y)
    A, B = X - X.mean(axis=0), Y - Y.mean(axis=0)
    for alpha, coef, y, result in zip(alphas, fit.coef_, B.T, fit.result_, strict=True):
        assert_allclose(coef, np.linalg.solve(A.T @ A + np.diag(alpha * factors), A.T @ y), atol=1e-6)
        assert result.n_passes == 0


@pytest.mark.parametrize("estimator", [est.LinearRegression, lambda **given: est.Ridge(0.0, **given)])
def test_positive_coefficients_for_several_targets(estimator):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 8)), rng.normal(size=(300, 5))
    fit = estimator(positive=True, fit_intercept=False).fit(X, Y)
    assert_allclose(fit.coef_, [nnls(X, y)[0] for y in Y.T], atol=1e-6)


@pytest.mark.parametrize("alphas", [[3.0, 0.1, 3.0, 50.0], [0.0, 1.0, 2.0, 2.0]])
def test_wide_ridge_with_an_alpha_for_each_target(alphas):
    rng = np.random.default_rng(0)
    X, Y, weights = rng.normal(size=(40, 300)) + 5, rng.normal(size=(40, 4)), rng.uniform(1, 3, 40)
    fit = est.Ridge(alphas).fit(X, Y, weights)
    A, B = (np.sqrt(weights)[:, None] * (each - np.average(each, 0, weights)) for each in (X, Y))
    for alpha, coef, y, result in zip(alphas, fit.coef_, B.T, fit.result_, strict=True):
        expected = A.T @ np.linalg.lstsq(A @ A.T + alpha * np.eye(40), y, 1e-12)[0]
        value = (np.square(A @ expected - y).sum() + alpha * expected @ expected) / (2 * weights.sum())
        assert_allclose(A @ coef, A @ expected, atol=1e-5)
        assert result.fun == pytest.approx(value, rel=1e-8, abs=1e-20)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("features", [1024, 1100])
def test_a_table_of_coefficients_too_large_for_the_cache(features, dtype):
    rng = np.random.default_rng(0)
    X, Y = (rng.normal(size=(300, features)) + 2).astype(dtype), rng.normal(size=(300, 901))
    is_kept = np.arange(300) % 11 > 0
    fit = est.Ridge(5.0).fit(X, Y, is_kept * 1.0)
    means, averages = X[is_kept].mean(axis=0, dtype=float), Y[is_kept].mean(axis=0)
    A = X[is_kept] - means
    expected = A.T @ np.linalg.solve(A @ A.T + 5 * np.eye(len(A)), Y[is_kept] - averages)
    assert_allclose(fit.coef_, expected.T, atol=1e-10)
    assert_allclose(fit.predict(X), (X - means) @ expected + averages, atol=1e-9)


def test_wide_ridge_without_a_penalty_gives_the_shortest_solution():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 200)) * rng.uniform(0.1, 10, 200), rng.normal(size=12)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-10)[0]
    assert_allclose(est.Ridge(0.0).fit(X, y).coef_, expected, atol=1e-10)
