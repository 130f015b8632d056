"""Columns that depend on each other to more digits than their Gram matrix holds."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sgfast as sg
from sgfast import estimators as est

ROWS = 300


def exact_optimum(X, y, weights, alpha=0.0):
    """With an intercept, by elimination in rational numbers. A dependent column has no pivot."""
    table = np.frompyfunc(Fraction, 1, 1)(np.column_stack([np.ones(len(X)), X, y]))
    sums = table.T @ (table * weights[:, None].astype(object))
    for j in range(1, X.shape[1] + 1):
        sums[j, j] += Fraction(alpha)
    for j in range(X.shape[1] + 1):
        if sums[j, j]:
            sums[j + 1 :] -= np.outer(sums[j + 1 :, j] / sums[j, j], sums[j])
    return float(sums[-1, -1] / (2 * int(weights.sum())))


def twins(rng):
    X = rng.normal(size=(ROWS, 20)) * (rng.random((ROWS, 20)) < 0.4)
    X[:, 3] = X[:, 7] * (1 + 1e-8 * rng.normal(size=ROWS))
    return X


def rounded_sums(rng):
    X = rng.normal(size=(ROWS, 20)).astype(np.float32)
    X[:, :3] = X[:, 3:6] + X[:, 6:9]
    return X.astype(float)


def beside_exact_ones(rng):
    X = twins(rng)
    X[:, 10:14], X[:, 14], X[:, 15], X[:, 16] = np.eye(4)[rng.integers(4, size=ROWS)], 0, 5, 2 * X[:, 0]
    return X


def powers(rng):
    return np.vander(rng.uniform(2, 4, ROWS), 9, increasing=True)[:, 1:]


KINDS = twins, rounded_sums, beside_exact_ones, powers


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [0.0, 1e-13])
def test_every_route_reaches_the_optimum(kind, alpha):
    rng = np.random.default_rng(0)
    X, y, weights = kind(rng), rng.normal(size=ROWS), rng.integers(0, 3, ROWS)
    optimum, l2 = exact_optimum(X, y, weights, alpha), alpha / weights.sum()
    pieces = [(X[k::3], y[k::3], weights[k::3], None) for k in range(3)]
    results = [sg.minimize(sg.LinearModel.from_chunks(lambda: pieces, loss="squared", l2=l2))]
    estimator = est.Ridge(alpha) if alpha else est.LinearRegression()
    for stored in X, sparse.csr_array(X):
        results.append(sg.minimize(sg.LinearModel(stored, y, loss="squared", l2=l2, sample_weight=weights)))
        results.append(estimator.fit(stored, y, weights).result_)
        results.extend(estimator.fit(stored, np.column_stack([y, -y]), weights).result_)
    assert all(result.converged for result in results)
    assert_allclose([result.fun for result in results], optimum, rtol=1e-8)


@pytest.mark.parametrize("estimator", [est.LinearRegression(), est.Ridge(1e-13)], ids=repr)
def test_targets_share_the_factor(estimator):
    rng = np.random.default_rng(0)
    fit = estimator.fit(rounded_sums(rng), rng.normal(size=(ROWS, 3)))
    assert [result.n_passes for result in fit.result_] == [0] * 3


@pytest.mark.parametrize(("kind", "rank"), list(zip(KINDS, [20, 20, 16, 8], strict=True)))
def test_the_rank_counts_every_direction_that_the_fit_uses(kind, rank):
    rng = np.random.default_rng(0)
    assert est.LinearRegression().fit(kind(rng), rng.normal(size=ROWS)).rank_ == rank


def test_twins_beside_nearly_constant_columns_take_few_steps_without_an_intercept():
    rng = np.random.default_rng(0)
    X = ((rng.normal(size=(1500, 250)) + 1e5) * 100 ** rng.normal(size=250)).astype(np.float32)
    y = rng.normal(size=1500)
    basis = np.linalg.qr(X.astype(float))[0]
    result = sg.minimize(sg.LinearModel(np.column_stack([X, X[:, 0]]), y, loss="squared", intercept=False))
    assert result.converged and result.n_iter < 10
    assert result.fun == pytest.approx(np.mean((y - basis @ (basis.T @ y)) ** 2) / 2, rel=1e-8)


def test_logistic_regression_is_the_same_in_a_sound_basis():
    rng = np.random.default_rng(0)
    X, y = twins(rng), rng.integers(2, size=ROWS)
    sound = X.copy()
    sound[:, 3] = 1e8 * (X[:, 3] - X[:, 7])
    near, clear = (sg.minimize(sg.LinearModel(each, y, loss="logistic")) for each in (X, sound))
    assert near.converged and near.fun == pytest.approx(clear.fun, rel=2e-8)


def test_an_exact_fit_under_a_huge_offset_converges():
    problem = sg.LinearModel([[0.3, 0.7]], [0.1], loss="squared", offset=[1e6 / 3])
    result = sg.minimize(problem, sg.LBFGS())
    assert result.converged and result.fun < 1e-19
