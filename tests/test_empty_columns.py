"""A sparse X whose columns are mostly empty, as with hashed features, gives the fit of its stored columns."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_optimal, small_problem
from scipy import sparse
from sklearn.base import clone

import sgfast as sg
from sgfast import estimators as est

WIDTH = 20_000


def scattered(X, index_type=np.int32):
    """X's columns among many empty ones, the first and the last included, and their places."""
    places = np.linspace(0, WIDTH - 1, X.shape[1]).astype(index_type)
    X = sparse.csr_array(X)
    wide = sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], WIDTH))
    wide.indices, wide.indptr = wide.indices.astype(index_type), wide.indptr.astype(index_type)
    return wide, places


def assert_scattered(wide_coef, places, coef, atol):
    expected = np.zeros(wide_coef.shape)
    expected[..., places] = coef
    assert_allclose(wide_coef, expected, rtol=0, atol=atol)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("loss", "l1"), [("logistic", 0), ("softmax", 0), ("softmax", 0.01), ("hinge", 0)])
def test_minimize(loss, l1, intercept, index_type):
    l2 = np.linspace(0.01, 0.1, 8)
    reference = small_problem(loss, features=8, density=0.5, extras=True, l2=l2, l1=l1, intercept=intercept)
    X, places = scattered(reference.X, index_type)
    wide_l2 = np.full(WIDTH, 7.0)
    wide_l2[places] = l2
    rows = {"sample_weight": reference.sample_weight, "offset": reference.offset}
    model = sg.LinearModel(X, reference.y, loss=loss, l2=wide_l2, l1=l1, intercept=intercept, **rows)
    errors = []
    result = sg.minimize(model, callback=lambda state: errors.append(model.value(state.x) - state.fun))
    assert_allclose(errors, 0, atol=1e-12)
    assert result.converged
    assert model.value(result.x) == pytest.approx(reference.optimum(), rel=2e-8)


def test_a_start_on_an_empty_column_decays_as_the_textbook_says():
    reference = small_problem("squared", density=0.5)
    model = sg.LinearModel(scattered(reference.X)[0], reference.y, loss="squared", l2=0.5)
    x0 = np.eye(1, model.size, 3)[0]
    assert sg.minimize(model, sg.SGD(0.1), x0=x0, max_iter=20).x[3] == pytest.approx(0.95**20)


def test_path():
    reference = small_problem("logistic", density=0.5, l1=0.01)
    X, places = scattered(reference.X)
    path = sg.path(sg.LinearModel(X, reference.y, loss="logistic", l1=0.01), [3, 2, 1])
    last = sg.minimize(reference.model())
    assert_optimal(reference, last)
    assert_scattered(path.coef[-1], places, last.x[:-1], 1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        est.LogisticRegression(max_iter=100),
        est.LogisticRegressionCV(Cs=3, cv=2),
        est.LinearSVC(),
        est.LinearRegression(),
        est.Ridge(),
        est.Lasso(0.01, positive=True),
        est.SGDClassifier(random_state=0),
    ],
    ids=repr,
)
def test_estimators(estimator):
    reference = small_problem("softmax", density=0.5)
    X, places = scattered(reference.X)
    wide, narrow = (clone(estimator).fit(each, reference.y) for each in (X, reference.X))
    assert_scattered(wide.coef_, places, narrow.coef_, 1e-6)
    assert_allclose(wide.intercept_, narrow.intercept_, atol=1e-6)
    scores = getattr(wide, "decision_function", wide.predict)
    for rows in (X[:4], 0 * X[:1], sparse.csr_array((2, WIDTH))):
        assert_allclose(scores(rows), rows @ wide.coef_.T + wide.intercept_, atol=1e-12)
    rows = X[:4].copy()
    rows.data[-1] = np.nan
    with pytest.raises(ValueError, match=f"row 3, column {rows.indices[-1]} is NaN"):
        scores(rows)


@pytest.mark.parametrize("options", [{}, {"learning_rate": "constant", "average": True}])
def test_partial_fit_takes_in_columns_as_they_appear(options):
    reference = small_problem("softmax", rows=300, features=40, density=0.1)
    X = reference.X.toarray()
    for chunk in range(5):
        X[: 50 * (chunk + 1), chunk::6] = 0
    (wide_X, places), X = scattered(X), sparse.csr_array(X)
    wide, narrow = (est.SGDClassifier("log_loss", random_state=0, **options) for _ in range(2))
    for chunk, rows in enumerate(np.split(np.arange(300), 6)):
        if chunk == 2:
            wide = pickle.loads(pickle.dumps(wide))
        if chunk == 3:  # A coefficient for a column that has not yet appeared.
            wide.coef_[1, places[4]] = narrow.coef_[1, 4] = 0.5
        layout = (lambda part: part.toarray()) if chunk == 5 else (lambda part: part)
        wide.partial_fit(layout(wide_X[rows]), reference.y[rows], classes=range(3))
        narrow.partial_fit(layout(X[rows]), reference.y[rows], classes=range(3))
        assert_scattered(wide.coef_, places, narrow.coef_, 0.01)
        assert_array_equal(wide.result_[1].x[:-1], wide.coef_[1])


def test_partial_fit_refuses_assigned_coefficients_of_another_width():
    reference = small_problem("squared", density=0.5)
    X = scattered(reference.X)[0]
    model = est.SGDRegressor().partial_fit(X, reference.y)
    model.coef_ = np.ones(2 * WIDTH)
    with pytest.raises(ValueError, match="cannot start from coefficients of shape"):
        model.partial_fit(X, reference.y)


@pytest.mark.parametrize("scoring", ["neg_log_loss", lambda fit, X, y: fit.predict_proba(X)[:, 0].std()])
def test_cross_validation_keeps_each_features_factor_and_place(scoring):
    reference = small_problem("softmax", density=0.5)
    X, places = scattered(reference.X)
    factors = np.random.default_rng(0).uniform(0.1, 3, WIDTH)
    options = {"Cs": [0.1, 10], "cv": 2, "l1_ratios": [0, 0.5], "scoring": scoring, "tol": 1e-13}
    wide = est.LogisticRegressionCV(penalty_factor=factors, **options).fit(X, reference.y)
    narrow = est.LogisticRegressionCV(penalty_factor=factors[places], **options).fit(reference.X, reference.y)
    assert_allclose(wide.scores_, narrow.scores_, atol=1e-5)
    assert_scattered(wide.coefs_paths_[..., :-1], places, narrow.coefs_paths_[..., :-1], 1e-4)


def test_a_lasso_search_holds_no_path_at_the_full_width():
    reference = small_problem("squared", density=0.5)
    X = scattered(reference.X)[0]
    tracemalloc.start()
    est.LassoCV(alphas=100).fit(X, reference.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * WIDTH * 20
