"""Paths on wide data, which work on a few columns at a time, against the conditions for an optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import linear_model

import sgfast as sg
from sgfast import estimators as est
from sgfast.along.screened import screened_fits
from sgfast.runs import Settings

ROWS, FEATURES = 80, 3000
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, FEATURES)) + rng.normal(size=(ROWS, 1)) + 5 * rng.random(FEATURES)
REAL = X[:, :6] @ [1, -1, 2, -2, 1, -1] + rng.normal(size=ROWS)
REAL = (REAL - REAL.mean()) / REAL.std()
WEIGHTS = rng.integers(0, 3, ROWS)
FACTORS = rng.uniform(0.5, 2, FEATURES) * (np.arange(FEATURES) != 7)
# The targets, and the slopes of the loss at some predictions.
LOSSES = {
    "squared": (REAL, lambda z, y: z - y),
    "logistic": (REAL > 0, lambda z, y: expit(z) - y),
    "poisson": (np.exp(REAL), lambda z, y: np.exp(z) - y),
    "softmax": (np.digitize(REAL, [-0.5, 0.5]), lambda z, y: softmax(z, axis=1) - np.eye(3)[y]),
}


@pytest.mark.parametrize(("l2", "l1", "intercept"), [(0, 1, True), (0.5, FACTORS, False)])
@pytest.mark.parametrize("order", ["falling", "shuffled"])
@pytest.mark.parametrize("loss", LOSSES)
def test_no_feature_is_left_out_that_should_move(loss, order, l2, l1, intercept):
    y, slopes = LOSSES[loss]
    model = sg.LinearModel(X, y, loss=loss, l2=l2, l1=l1, intercept=intercept, sample_weight=WEIGHTS)
    strengths = np.geomspace(1, 0.005, 15)
    if order == "shuffled":
        strengths = np.random.default_rng(0).permutation(strengths)
    path = sg.path(model, strengths, tol=1e-12)
    assert path.converged
    for strength, coef, constant in zip(strengths, path.coef, path.intercept, strict=True):
        gradient = slopes(X @ coef.T + constant, y).T * WEIGHTS @ X / WEIGHTS.sum()
        pulls = -gradient / strength - l2 * coef
        assert_allclose(pulls, np.where(coef == 0, np.clip(pulls, -l1, l1), l1 * np.sign(coef)), atol=1e-3)


def test_screening_serves_a_whole_lasso_path_and_heeds_a_stop():
    model, strengths = sg.LinearModel(X, REAL, loss="squared", l1=1), np.geomspace(1, 0.001, 30)
    assert len(list(screened_fits(model, strengths, Settings(), None))) == 30
    model = sg.LinearModel(X, REAL > 0, loss="logistic", l1=1)
    assert not list(screened_fits(model, strengths[10:], Settings(), lambda: True))


def test_a_path_that_outgrows_its_columns_goes_on_among_them_all():
    model = sg.LinearModel(X, REAL, loss="squared", l1=1, l2=300)
    path = sg.path(model, 12, ratio=1e-4)
    assert 0 < len(list(screened_fits(model, path.strengths, Settings(), None))) < 12
    for strength, result in zip(path.strengths, path.results, strict=True):
        alone = sg.minimize(sg.LinearModel(X, REAL, loss="squared", l1=strength, l2=300 * strength))
        assert result.fun == pytest.approx(alone.fun, rel=2e-8)


@pytest.mark.parametrize("positive", [False, True])
def test_cross_validation_matches_scikit_learn(positive):
    options = {"alphas": 12, "eps": 0.05, "cv": 3, "positive": positive, "tol": 1e-10, "max_iter": 100_000}
    ours, theirs = (library.LassoCV(**options).fit(X, REAL) for library in (est, linear_model))
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-5)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
