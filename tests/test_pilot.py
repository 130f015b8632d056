"""Tall dense data starts from a fit to some of its rows, unless those would mislead."""

import numpy as np
import pytest

import sgfast as sg
from sgfast.automatic.pilot import pilot_model

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(40_000, 8)), np.full(40_000, 3.0)])
SIGNAL = X[:, :4] @ [3, -2, 2, 1] + rng.logistic(size=len(X))
TARGETS = {"logistic": SIGNAL > 0, "softmax": np.digitize(SIGNAL, [-2, 2]), "poisson": np.exp(SIGNAL / 5)}


@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-4}, {"l1": 1e-4}], ids=str)
@pytest.mark.parametrize("loss", TARGETS)
def test_a_pilot_saves_iterations_on_the_way_to_the_same_optimum(loss, penalty):
    model = sg.LinearModel(X, TARGETS[loss], loss=loss, **penalty)
    piloted, plain = sg.minimize(model), sg.minimize(model, x0=model._head_start())
    assert piloted.converged and piloted.fun == pytest.approx(plain.fun, rel=1e-8)
    assert piloted.n_iter < plain.n_iter


def test_a_rare_level_or_class_has_no_pilot():
    is_rare = rng.random(len(X)) < 0.002
    assert pilot_model(sg.LinearModel(np.column_stack([X, is_rare]), SIGNAL > 0, loss="logistic")) is None
    assert pilot_model(sg.LinearModel(X, is_rare, loss="logistic")) is None


@pytest.mark.parametrize("l1", [0, 1e-4])
@pytest.mark.parametrize("outlier", [200, 2000, 99_999, -99_999])
@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_an_outlier_that_the_pilot_misses_does_no_harm(loss, outlier, l1):
    spoilt = X.copy()
    spoilt[5, 0] = outlier
    model = sg.LinearModel(spoilt, TARGETS["poisson"], loss=loss, l1=l1)
    result, plain = sg.minimize(model), sg.minimize(model, x0=model._head_start())
    assert result.converged and result.fun == pytest.approx(plain.fun, rel=1e-8)
    assert result.n_iter < plain.n_iter + 15
