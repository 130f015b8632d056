"""The SGD estimators, against optima found by other means."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn import linear_model
from sklearn.base import clone

import sgfast as sg
from sgfast import estimators as est

rng = np.random.default_rng(0)
ROWS, ALPHA = 3000, 1e-3
STANDARD = rng.normal(size=(ROWS, 3))
UNITS, ORIGIN = np.array([1.0, 1000.0, 5.0]), np.array([0.0, 5000.0, -300.0])
X = STANDARD * UNITS + ORIGIN
SIGNAL = STANDARD @ [1.0, -0.5, 0.3]
REAL = 50 * (SIGNAL + rng.normal(size=ROWS) / 2) + 1000
SIGNS = np.sign(SIGNAL + rng.logistic(size=ROWS) / 2)
COUNTS = rng.poisson(20 * np.exp(SIGNAL / 2))

CASES = {
    "hinge": (SIGNS, lambda z, y: np.maximum(1 - y * z, 0)),
    "log_loss": (SIGNS, lambda z, y: np.logaddexp(0, -y * z)),
    "squared_hinge": (SIGNS, lambda z, y: np.maximum(1 - y * z, 0) ** 2),
    "modified_huber": (SIGNS, lambda z, y: np.where(y * z < -1, -4 * y * z, np.maximum(1 - y * z, 0) ** 2)),
    "squared_error": (REAL, lambda z, y: (z - y) ** 2 / 2),
    "huber": (REAL, lambda z, y: special.huber(5, z - y)),
    "epsilon_insensitive": (REAL, lambda z, y: np.maximum(np.abs(z - y) - 5, 0)),
    "squared_epsilon_insensitive": (REAL, lambda z, y: np.maximum(np.abs(z - y) - 5, 0) ** 2),
    "poisson": (COUNTS, lambda z, y: special.kl_div(y, np.exp(z))),
    "gamma": (COUNTS + 1, lambda z, y: z - np.log(y) + y * np.exp(-z) - 1),
}


def excess(loss, fit):
    """The relative gap to the optimum that SciPy finds on standardised columns."""
    y, formula = CASES[loss]

    def objective(p):
        return formula(STANDARD @ p[:3] + p[3], y).mean() + ALPHA / 2 * ((p[:3] / UNITS) ** 2).sum()

    coef = fit.coef_.ravel()
    reached = np.append(coef * UNITS, fit.intercept_ + coef @ ORIGIN)
    return objective(reached) / optimize.minimize(objective, reached, method="Nelder-Mead").fun - 1


def estimator(loss, **parameters):
    kind = est.SGDClassifier if CASES[loss][0] is SIGNS else est.SGDRegressor
    return kind(loss, alpha=ALPHA, epsilon=5, **parameters)


@pytest.mark.parametrize("loss", CASES)
def test_epochs_near_the_optimum_on_raw_columns(loss):
    assert excess(loss, estimator(loss, solver=sg.SGD()).fit(X, CASES[loss][0])) < 0.005


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "squared_hinge", "squared_error", "huber", "poisson"])
def test_a_default_fit_meets_its_tolerance(loss):
    fit = estimator(loss).fit(X, CASES[loss][0])
    assert fit.result_.converged
    assert excess(loss, fit) < fit.tol
    assert fit.t_ == fit.n_iter_ * ROWS + 1


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_a_default_fit_is_right_where_epochs_would_stop_far_short(loss):
    X, y = words(400, 300, 2)
    fit = est.SGDClassifier(loss, alpha=1e-6).fit(X, y)
    problem = sg.LinearModel(X, y, loss=loss.replace("log_loss", "logistic"), l2=1e-6)
    assert problem.value(fit.result_.x) < (1 + fit.tol) * sg.minimize(problem).fun


@pytest.mark.parametrize(
    "change",
    [
        {"tol": None, "max_iter": 20},
        {"max_iter": 500},
        {"n_iter_no_change": 3},
        {"early_stopping": True},
        {"learning_rate": "constant"},
        {"average": True},
        {"penalty": None},
        {"penalty": "l1"},
        {"loss": "perceptron"},
    ],
    ids=str,
)
def test_parameters_that_ask_for_epochs_get_them(change):
    assert isinstance(est.SGDClassifier(**change).fit(STANDARD, SIGNS).result_.method, sg.SGD)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("width", [300, 100_000])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_small_chunk_does_not_undo_a_default_fit(classes, width, penalty):
    X, y = words(2000, width, classes)
    fit = est.SGDClassifier("log_loss", alpha=ALPHA, penalty=penalty).fit(X, y)
    before = fit.predict_proba(X)
    fit = pickle.loads(pickle.dumps(fit)).partial_fit(X[:1], y[:1]).partial_fit(X[1:20], y[1:20])
    assert 0 < np.abs(fit.predict_proba(X) - before).mean() < 0.01


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", CASES)
def test_partial_fit_recovers_from_tiny_first_chunks(loss, layout):
    y, fit = CASES[loss][0], estimator(loss)
    classes = {"classes": [-1, 1]} if y is SIGNS else {}
    twins = np.array([X[0], X[0] * (1 + 1e-9)])  # They suggest that no column varies.
    for row, target in zip(twins, (y.min(), y.max()), strict=True):
        fit.partial_fit(layout(row[None]), [target], **classes)
    for rows in 3 * np.array_split(np.arange(ROWS), 30):
        fit.partial_fit(layout(X[rows]), y[rows])
    assert excess(loss, fit) < 0.02


def test_perceptron_separates_what_can_be_separated():
    labels = np.digitize(SIGNAL, [0])
    assert est.SGDClassifier("perceptron").fit(X, labels).score(X, labels) > 0.98


def test_a_given_step_is_scikit_learns_update():
    parameters = {"learning_rate": "invscaling", "eta0": 0.05, "alpha": 0.1}
    ours, theirs = est.SGDRegressor(**parameters), linear_model.SGDRegressor(**parameters)
    for i in range(30):
        for fit in (ours, theirs):
            fit.partial_fit(STANDARD[i : i + 1], SIGNAL[i : i + 1])
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)
    assert ours.t_ == theirs.t_
    with pytest.warns(sg.ConvergenceWarning), pytest.raises(ValueError, match="lower eta0"):
        est.SGDRegressor(**parameters).fit(X, REAL)


def test_weights_count_across_chunks():
    fit = est.SGDRegressor()
    for _ in range(300):
        fit.partial_fit([[0.0]], [0.0], sample_weight=[1]).partial_fit([[0.0]], [1.0], sample_weight=[3])
    fit.partial_fit([[0.0]], [100.0], sample_weight=[0])
    assert fit.intercept_[0] == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("solver", ["auto", sg.SGD()])
def test_a_stream_carries_on_after_fit_pickling_or_assignment(solver):
    fit = est.SGDRegressor(solver=solver).fit(X[:1000], REAL[:1000])
    twin = pickle.loads(pickle.dumps(fit))
    assert_array_equal(fit.partial_fit(X, REAL).coef_, twin.partial_fit(X, REAL).coef_)
    fit.coef_ = np.zeros(3)
    assert abs(fit.partial_fit(X[:1], REAL[:1]).coef_[0]) < twin.coef_[0] / 10


def test_classes_against_the_rest():
    labels = np.array(["a", "b", "c"])[(STANDARD + rng.normal(size=(ROWS, 3)) / 2).argmax(axis=1)]
    fit = est.SGDClassifier("log_loss", alpha=ALPHA).fit(STANDARD, labels)
    exact = [linear_model.LogisticRegression(alpha=ALPHA * ROWS).fit(STANDARD, labels == k) for k in "abc"]
    shares = np.column_stack([model.predict_proba(STANDARD)[:, 1] for model in exact])
    assert_allclose(fit.predict_proba(STANDARD), shares / shares.sum(axis=1, keepdims=True), atol=0.03)
    with pytest.raises(ValueError, match="not among the classes"):
        fit.partial_fit(STANDARD[:1], ["d"])
    with pytest.raises(ValueError, match="classes must be passed"):
        est.SGDClassifier().partial_fit(STANDARD, labels)


def test_classes_on_threads_are_fitted_as_each_is_alone():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(6000, 40))
    y = (X[:, :3] + rng.normal(size=(6000, 3))).argmax(axis=1)
    model = est.SGDClassifier("log_loss", max_iter=3, tol=None)
    together = model.fit(X, y).coef_.copy()
    for k in range(3):
        assert_allclose(model.fit(X, y == k).coef_[0], together[k], atol=1e-3)


def test_stopping_rules_and_solvers():
    assert estimator("log_loss", tol=None, max_iter=3).fit(X, SIGNS).n_iter_ == 3
    assert estimator("log_loss", early_stopping=True).fit(X, SIGNS).n_iter_ < 50
    with pytest.warns(sg.ConvergenceWarning, match="max_iter=2"):
        estimator("log_loss", max_iter=2).fit(X, SIGNS)
    for solver in (sg.SGD(batch_size=16, momentum=0.5), sg.SAGA()):
        assert excess("log_loss", estimator("log_loss", solver=solver).fit(X, SIGNS)) < 0.005


def words(rows, width, classes, seed=0):
    """Sparse rows on a few hundred scattered columns, one of which every row stores, and their labels."""
    rng = np.random.default_rng(seed)
    dense = rng.random((rows, 300)) * (rng.random((rows, 300)) < 0.3 / (1 + np.arange(300) / 10))
    dense[:, 0] = 5 + rng.random(rows)
    labels = (dense[:, 1:] @ rng.normal(size=(299, classes))).argmax(axis=1)
    narrow = sparse.csr_array(dense)
    places = np.sort(rng.choice(width, 300, replace=False))
    return sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (rows, width)), labels


@pytest.mark.parametrize("classes", [3, 5, 9, 17, 35])
@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_sparse_classes_in_one_pass_take_the_updates_that_each_would_alone(loss, classes):
    X, y = words(600, 300, classes)
    model = est.SGDClassifier(loss, alpha=0.01, learning_rate="constant", max_iter=2, tol=None)
    coef, intercept, results = model.fit(X, y).coef_, model.intercept_, model.result_
    assert len(results) == len(coef) > classes / 2
    for k, label in enumerate(model.classes_):
        alone = clone(model).fit(X, y == label)
        assert_allclose(coef[k], alone.coef_[0], atol=1e-12)
        assert_allclose(results[k].x, [*coef[k], intercept[k]])
        assert results[k].fun == pytest.approx(alone.result_.fun)


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_sparse_classes_near_their_optima_with_a_derived_step(penalty):
    X, y = words(ROWS, 300, 4)
    model = est.SGDClassifier("log_loss", alpha=ALPHA, penalty=penalty, l1_ratio=0.1, tol=1e-5, max_iter=500)
    model.fit(X, y)
    share = 0.1 * (penalty == "elasticnet")
    for k, result in enumerate(model.result_):
        problem = sg.LinearModel(X, y == k, loss="logistic", l2=ALPHA * (1 - share), l1=ALPHA * share)
        assert result.fun == pytest.approx(problem.value(result.x))
        assert result.fun < 1.02 * sg.minimize(problem).fun


@pytest.mark.parametrize("penalty", [None, "l1", "l2", "elasticnet"])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "perceptron", "squared_error"])
def test_sparse_classes_take_every_loss_and_penalty(loss, penalty):
    X, y = words(1000, 300, 3)
    model = est.SGDClassifier(loss, penalty=penalty, max_iter=20, tol=None)
    assert model.fit(X, y).score(X, y) > clone(model).fit(X.toarray(), y).score(X, y) - 0.03 > 0.8
    assert model.partial_fit(X, y).score(X, y) > 0.8


def chunks_of(X, y, count=10):
    return [(X[rows], y[rows]) for rows in np.array_split(np.arange(len(y)), count)]


@pytest.mark.parametrize("width", [300, 100_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_reading_or_pickling_between_chunks_changes_nothing(width, intercept):
    X, y = words(1000, width, 20)
    quiet, read, stored = (est.SGDClassifier(fit_intercept=intercept) for _ in range(3))
    for chunk in chunks_of(X, y):
        for model in (quiet, read, stored):
            model.partial_fit(*chunk, classes=np.arange(20))
        stored = pickle.loads(pickle.dumps(stored))
        for rows in (X[-2:], X):
            assert_allclose(quiet.decision_function(rows), rows @ read.coef_.T + read.intercept_, atol=1e-12)
    assert_array_equal(quiet.coef_, read.coef_)
    assert_array_equal(quiet.coef_, stored.coef_)
    assert_array_equal([result.x[:width] for result in quiet.result_], read.coef_)


def test_a_chunk_leaves_the_coefficients_that_the_user_holds():
    X, y = words(400, 100_000, 2)
    model = est.SGDRegressor().partial_fit(X[:200], y[:200])
    held, copied, result = model.coef_, model.coef_.copy(), model.result_
    model.partial_fit(X[200:], y[200:])
    assert_array_equal(held, copied)
    assert_array_equal(result.x[:-1], copied)
    assert not np.array_equal(model.coef_, copied)


def test_only_the_intercept_may_be_assigned():
    model = est.SGDRegressor(learning_rate="constant", eta0=1e-9).partial_fit(STANDARD, SIGNAL)
    model.intercept_ = np.array([7.0])
    assert model.predict(np.zeros((1, 3))) == pytest.approx(7)
    assert model.partial_fit(STANDARD[:1], SIGNAL[:1]).intercept_ == pytest.approx(7)


def test_a_chunk_that_blows_up_is_undone():
    model = est.SGDRegressor(learning_rate="constant").partial_fit(STANDARD, SIGNAL)
    twin = clone(model).partial_fit(STANDARD, SIGNAL)
    with pytest.warns(sg.ConvergenceWarning), pytest.raises(ValueError, match="lower eta0"):
        model.partial_fit(X, REAL)
    assert_array_equal(model.partial_fit(STANDARD, SIGNAL).coef_, twin.partial_fit(STANDARD, SIGNAL).coef_)


@pytest.mark.parametrize("width", [300, 100_000])
@pytest.mark.parametrize(
    "change", [{"fit_intercept": False}, {"class_weight": {0: 1.0}}, {"alpha": 2e-4}, {}]
)
def test_a_stream_survives_new_parameters_and_layouts(change, width):
    X, y = words(2000, width, 3)
    model = est.SGDClassifier("log_loss")
    for number, (rows, labels) in enumerate(3 * chunks_of(X, y)):
        model.set_params(**change if number == 5 else {})
        model.partial_fit(rows.toarray() if number == 7 else rows, labels, classes=[0, 1, 2])
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("width", [300, 100_000])
def test_coefficients_of_another_width_start_a_new_stream(width):
    model = est.SGDRegressor().partial_fit(*words(200, width, 2))
    model.coef_ = np.zeros(3)
    assert_allclose(model.partial_fit(STANDARD, SIGNAL).coef_, [1.0, -0.5, 0.3], atol=0.01)


def test_fit_forgets_earlier_chunks():
    model = est.SGDRegressor().partial_fit(X, REAL)
    assert_array_equal(model.fit(STANDARD, SIGNAL).coef_, clone(model).fit(STANDARD, SIGNAL).coef_)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X, REAL).fit(X * np.nan, REAL)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("width", [300, 100_000])
def test_fit_starts_warm_from_earlier_chunks(width):
    X, y = words(300, width, 3)
    model = est.SGDClassifier(warm_start=True, max_iter=0, tol=None).partial_fit(X, y, classes=[0, 1, 2])
    streamed = pickle.loads(pickle.dumps(clone(model).partial_fit(X, y, classes=[0, 1, 2])))
    assert_allclose(model.fit(X, y).coef_, streamed.coef_)


def test_coefficients_that_do_not_match_the_columns_are_refused():
    X, y = words(200, 100_000, 2)
    model = est.SGDRegressor().partial_fit(X, y)
    model.coef_ = np.zeros(3)
    with pytest.raises(ValueError, match="cannot start from coefficients"):
        model.partial_fit(X, y)
