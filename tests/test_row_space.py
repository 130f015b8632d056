"""Dense ridge models so wide that the automatic choice fits them on one feature for each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, Reference, assert_optimal, draw_targets
from sklearn import svm

import sgfast as sg
from sgfast import estimators as est
from sgfast.problems.row_space import RowSpace

ROWS, FEATURES = 40, 6000


def wide_data(loss, seed=0):
    """Columns of many sizes, far from 0, that share three factors."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(ROWS, 3))
    X = rng.normal(size=(ROWS, FEATURES)) + factors @ rng.normal(size=(3, FEATURES)) + 5
    return X * rng.lognormal(size=FEATURES), draw_targets(rng, loss, factors[:, 0])


def optimum_by_svd(X, y, loss, l2, intercept=True, **extras):
    left, singular, _ = np.linalg.svd((X - intercept * X.mean(axis=0)) / np.sqrt(l2), full_matrices=False)
    return Reference(left * singular, y, loss, l2=1.0, intercept=intercept, **extras).optimum()


def check(X, y, loss, x0=None, tol=1e-8, **options):
    reference = Reference(X, y, loss, **options)
    result = sg.minimize(reference.model(), x0=x0, tol=tol)
    assert_optimal(reference, result, tol, optimum_by_svd(X, y, loss, **options))
    return result


@pytest.fixture
def builds(monkeypatch):
    """Grows by one for each `RowSpace` that is built."""
    built, build = [], RowSpace.__init__
    monkeypatch.setattr(RowSpace, "__init__", lambda *arguments: built.append(build(*arguments)))
    return built


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_reaches_the_optimum(loss, intercept, builds):
    rng = np.random.default_rng(1)
    extras = {
        "l2": np.geomspace(1, 100, FEATURES),
        "sample_weight": rng.uniform(0.3, 2, ROWS) * (np.arange(ROWS) != 7),
        "offset": rng.normal(0, 0.3, (ROWS, 3) if loss == "softmax" else ROWS),
    }
    for options in {"l2": 0.1}, extras:
        result = check(*wide_data(loss), loss, intercept=intercept, **options)
        assert result.n_passes < 5
    assert len(builds) == 2


@pytest.mark.parametrize("loss", ["logistic", "squared", "squared_hinge", "softmax"])
@pytest.mark.parametrize("flaw", ["twins", "huge column", "far origin", "constant", "float32"])
def test_rows_whose_products_lose_digits(loss, flaw):
    X, y = wide_data(loss)
    match flaw:
        case "twins":  # Some with other targets.
            X[20:] = X[:20]
        case "huge column":
            X[:, 5] *= 1e7
        case "far origin":
            X += 1e5
        case "constant":
            X[:] = 3
        case "float32":
            X = X.astype(np.float32)
    reference = Reference(X, y, loss, l2=0.1)
    optimum = optimum_by_svd(X.astype(float), y, loss, 0.1)
    assert_optimal(reference, sg.minimize(reference.model()), optimum=optimum)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_start_is_carried_over(loss):
    X, y = wide_data(loss)
    cold = check(X, y, loss, l2=np.geomspace(1, 100, FEATURES))
    assert check(X, y, loss, cold.x, l2=np.geomspace(1, 100, FEATURES)).n_iter == 1 < cold.n_iter


def test_limits_and_callbacks_see_the_whole_model():
    reference, states = Reference(*wide_data("logistic"), "logistic", l2=0.1), []
    model = reference.model()
    whole, short = sg.minimize(model), sg.minimize(model, max_iter=2)
    assert_array_equal(sg.minimize(model, callback=states.append, record=[1, 3]).x, whole.x)
    assert (short.status, short.n_iter) == (sg.Status.LIMIT, 2)
    assert short.fun == pytest.approx(reference.value(short.x), rel=1e-12)
    assert {len(state.x) for state in states} == {FEATURES + 1}


@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge"])
def test_a_path_multiplies_the_rows_once(loss, builds):
    X, y = wide_data(loss)
    strengths = np.geomspace(1e4, 0.1, 6)
    path = sg.path(sg.LinearModel(X, y, loss=loss, l2=1.0), strengths)
    assert len(builds) == 1
    for l2, result in zip(strengths, path.results, strict=True):
        assert_optimal(Reference(X, y, loss, l2=l2), result, optimum=optimum_by_svd(X, y, loss, l2))


def test_so_do_classes_fitted_apart(builds):
    X, y = wide_data("softmax")
    ours = est.LinearSVC(fit_intercept=False).fit(X, y)
    theirs = svm.LinearSVC(fit_intercept=False, tol=1e-9, max_iter=100_000).fit(X, y)
    assert len(builds) == 1
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4 * np.abs(theirs.coef_).max())


@pytest.mark.parametrize("features", [300, FEATURES])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "squared_hinge", "hinge", "softmax"])
def test_columns_a_billion_times_the_rest(loss, features):
    X, y = wide_data(loss)
    X = X[:, :features] * np.append([1e9, 3e7], np.ones(features - 2))
    centred = X - X.mean(axis=0)
    left, singular, _ = np.linalg.svd(centred[:, 2:], full_matrices=False)
    optimum = Reference(np.hstack([centred[:, :2], left * singular]), y, loss, l2=0.1).optimum()
    reference = Reference(X, y, loss, l2=0.1)
    assert_optimal(reference, sg.minimize(reference.model()), optimum=optimum)


@pytest.mark.parametrize("outputs", [1, 3])
def test_lifting_keeps_the_predictions_of_any_point(outputs):
    X, y = wide_data("squared")
    X[:, 0] *= 1e4
    whole = sg.LinearModel(X, y, loss="squared", l2=np.geomspace(1, 100, FEATURES))
    space = RowSpace(whole)
    rows = space.model(whole)._matrix.values
    small = np.random.default_rng(0).normal(size=(rows.shape[1] + 1, outputs))
    large = space.lifted(small.ravel(), outputs).reshape(-1, outputs)
    back = space.reduced(large.ravel(), outputs).reshape(-1, outputs)
    assert_allclose(X @ large[:-1] + large[-1], rows @ small[:-1] + small[-1], atol=1e-7)
    assert_allclose(rows @ back[:-1] + back[-1], rows @ small[:-1] + small[-1], atol=1e-7)


@pytest.mark.parametrize(("loss", "size"), [("squared_hinge", 1e130), ("tweedie", 1.0), ("hinge", 1e130)])
@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
def test_penalties_of_every_size_give_no_false_answer(loss, size):
    rng = np.random.default_rng(0)
    X, y = size * rng.normal(size=(5, 520)), draw_targets(rng, loss, np.zeros(5))
    for l2 in 1e-280, 10 ** rng.uniform(-280, 130, 520):
        result = sg.minimize(Reference(X, y, loss, l2=l2).model(), max_epochs=300)
        assert result.fun < (1e-10 if result.converged else np.inf)
