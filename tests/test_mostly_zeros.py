"""Dense arrays that are mostly zeros, which the automatic choice reads through a sparse copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Reference, assert_optimal, draw_targets
from scipy import sparse
from sklearn import linear_model

import sgfast as sg
from sgfast import estimators as est
from sgfast._matrix import as_matrix
from sgfast._threads import using_threads


def dummies(rows=2500, seed=0):
    """Two categories, a column far from zero, and a signal."""
    rng = np.random.default_rng(seed)
    levels = [np.eye(count)[rng.integers(count, size=rows)] for count in (13, 37)]
    X = np.column_stack([*levels, 2000 + rng.normal(size=rows)])
    return X, (X - X.mean(axis=0)) @ rng.normal(size=51) / 2


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(20_000, 7), (5000, 64), (3000, 129), (40, 9000)])
def test_the_copy_holds_the_same_entries(shape, dtype, threads):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) * (rng.random(shape) < 0.05)).astype(dtype)
    with using_threads(threads):
        copy = as_matrix(X).compressed.as_array()
    assert copy.has_canonical_format
    assert copy.nnz == np.count_nonzero(X)
    assert_array_equal(copy.toarray(), X, strict=True)


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_no_copy_is_kept_if_the_sampled_rows_mislead(fill):
    X = np.full((5000, 60), fill)
    X[::101] = 0
    assert as_matrix(X).compressed is None


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "hinge"])
def test_the_optimum_is_reached(loss, penalty):
    X, signal = dummies()
    rng = np.random.default_rng(1)
    weights = rng.integers(3, size=len(X))
    reference = Reference(X, draw_targets(rng, loss, signal), loss, sample_weight=weights, **{penalty: 1e-3})
    model = reference.model()
    assert model._compressed()._matrix.is_sparse
    assert_optimal(reference, sg.minimize(model))


@pytest.mark.parametrize(
    ("name", "options"),
    [("LinearRegression", {}), ("Ridge", {}), ("LassoCV", {"alphas": [0.1, 0.01, 0.001], "tol": 1e-12})],
)
def test_estimators_agree_with_scikit_learn(name, options):
    X, signal = dummies()
    y = signal + np.random.default_rng(1).normal(size=len(X))
    ours, theirs = (getattr(library, name)(**options).fit(X, y) for library in (est, linear_model))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
@pytest.mark.parametrize("degree", [7, 8, 10])
def test_raw_powers_beside_a_long_category(degree, stored):
    """The levels are eliminated from a factor, until the powers call for QR."""
    rng = np.random.default_rng(0)
    t, levels = rng.uniform(3, 9, 1600), np.eye(320)[np.arange(1600) % 320]
    y = np.sin(3 * t) + levels @ rng.normal(size=320) + 0.1 * rng.normal(size=1600)
    orthogonal = np.column_stack([levels, np.polynomial.legendre.legvander((t - 6) / 3, degree)[:, 1:]])
    optimum = np.linalg.lstsq(orthogonal, y)[1][0] / (2 * len(y))

    X = stored(np.column_stack([levels[:, 1:], t[:, None] ** np.arange(1, degree + 1)]))
    result = sg.minimize(sg.LinearModel(X, y, loss="squared"))
    assert result.converged
    assert result.fun == pytest.approx(optimum, rel=1e-7)
    residuals = est.LinearRegression().fit(X, y).predict(X) - y
    assert np.square(residuals).mean() / 2 == pytest.approx(optimum, rel=1e-7)
