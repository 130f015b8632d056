"""The estimators against scikit-learn's checks, its fits and its tools."""

import copy
import itertools
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import levels, word_counts
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import sgfast as sg
from sgfast import estimators as est

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5)) + np.arange(5)
SIGNAL = (X - np.arange(5)) @ [1.0, -0.7, 0.0, 0.3, 0.0]
WEIGHTS = rng.uniform(0.2, 3, 200)
OFFSET = rng.normal(size=200) / 2
NOISY = SIGNAL + rng.normal(size=200)
TARGETS = {
    "real": NOISY,
    "column": NOISY[:, None],
    "several": np.column_stack([NOISY, rng.normal(size=200) - SIGNAL]),
    "counts": rng.poisson(np.exp(SIGNAL / 2)),
    "amounts": rng.gamma(2, np.exp(SIGNAL / 2)),
    "two": np.where(NOISY > 0.5, "yes", "no"),
    "three": np.array([7, -1, 3])[np.digitize(NOISY, [-0.5, 1])],
}


def peer(name):
    return svm.LinearSVC if name == "LinearSVC" else getattr(linear_model, name)


def target_for(estimator):
    return TARGETS["three" if sklearn.base.is_classifier(estimator) else "amounts"]


@pytest.mark.filterwarnings("ignore:.*every target is the same")  # One check gives a class no weight.
@pytest.mark.parametrize("name", est.__all__)
def test_scikit_learns_checks(name):
    estimator = getattr(est, name)()
    if hasattr(estimator, "alphas"):
        estimator.set_params(alphas=10)
    excused = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(excused, "repeated rows are drawn in another order") if "SGD" in name else None
    check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    check_dataframe_column_names_consistency(name, estimator)


SAGA = {"solver": "saga", "max_iter": 10**5, "tol": 1e-10}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}
NEWTON_CD = {"solver": "newton-cd-gram", "tol": 1e-12}
DESCENT = {"tol": 1e-14, "max_iter": 10**5}
LIBLINEAR = {"tol": 1e-10, "max_iter": 10**6, "fit_intercept": False, "random_state": 0}


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    ("name", "target", "parameters"),
    [
        ("LogisticRegression", "two", {"alpha": 10, "class_weight": "balanced", **NEWTON}),
        ("LogisticRegression", "three", {"class_weight": {7: 3.0}, **NEWTON}),
        ("LogisticRegression", "two", {"alpha": 0, "fit_intercept": False, **NEWTON}),
        ("LogisticRegression", "two", {"C": np.inf, **NEWTON}),
        ("LogisticRegression", "two", {"alpha": 20, "l1_ratio": 1, **NEWTON_CD}),
        ("LogisticRegression", "three", {"C": 0.05, "l1_ratio": 0.5, **SAGA}),
        ("LinearSVC", "three", {"class_weight": "balanced", **LIBLINEAR}),
        ("LinearSVC", "two", {"loss": "hinge", "C": 0.1, "class_weight": {"no": 2}, **LIBLINEAR}),
        ("LinearSVC", "two", {"penalty": "l1", "C": 0.02, **LIBLINEAR, "tol": 1e-8}),
        ("LinearRegression", "real", {}),
        ("LinearRegression", "column", {}),
        ("LinearRegression", "several", {"fit_intercept": False}),
        ("LinearRegression", "several", {"positive": True}),
        ("Ridge", "column", {"alpha": 30}),
        ("Ridge", "several", {"alpha": np.array([3.0, 300.0])}),
        ("Lasso", "several", {"alpha": 0.1, **DESCENT}),
        ("Lasso", "real", {"alpha": 0.01, "positive": True, **DESCENT}),
        ("ElasticNet", "column", {"alpha": 0.2, "l1_ratio": 0.3, **DESCENT}),
        ("PoissonRegressor", "counts", {"alpha": 0.1, **NEWTON}),
        ("PoissonRegressor", "counts", {"alpha": 0.2, "l1_ratio": 0.7, **NEWTON_CD}),
        ("GammaRegressor", "amounts", {"alpha": 0, **NEWTON}),
        ("TweedieRegressor", "counts", {"power": 1.5, **NEWTON}),
        ("TweedieRegressor", "amounts", {"power": 3, "alpha": 0.1, "tol": 1e-12}),
        ("TweedieRegressor", "real", NEWTON),
    ],
)
def test_same_call_gives_the_same_fit(name, target, parameters, layout):
    y = TARGETS[target]
    theirs = peer(name)(**parameters).fit(X, y, sample_weight=WEIGHTS)
    ours = getattr(est, name)(**{**parameters, "tol": 1e-12}).fit(layout(X), y, sample_weight=WEIGHTS)
    assert {key for key in vars(theirs) if key.endswith("_")} - {"solver_"} <= set(dir(ours))
    for attribute in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    for method in ("predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(theirs, method):
            assert_allclose(getattr(ours, method)(layout(X)), getattr(theirs, method)(X), atol=1e-4)
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert ours.score(X, y, WEIGHTS) == pytest.approx(theirs.score(X, y, sample_weight=WEIGHTS), abs=1e-5)


@pytest.mark.parametrize("name", sorted(set(est.__all__) - {"TweedieRegressorCV", "SGDClassifier"}))
def test_takes_every_parameter_that_scikit_learn_does(name):
    parameters = peer(name)().get_params()
    parameters = {key: value for key, value in parameters.items() if value != "warn"}
    estimator = getattr(est, name)(**parameters)
    scaled, y = X - np.arange(5), target_for(estimator)
    theirs = peer(name)(**parameters).fit(scaled, y)
    assert estimator.fit(scaled, y).score(scaled, y) > theirs.score(scaled, y) - 0.03


@pytest.mark.parametrize(("penalty", "meaning"), [("l1", {"l1_ratio": 1}), (None, {"alpha": 0})])
def test_a_named_penalty_overrules_the_numbers(penalty, meaning):
    named = est.LogisticRegression(penalty, l1_ratio=0.3).fit(X, TARGETS["two"])
    assert_array_equal(named.coef_, est.LogisticRegression(**meaning).fit(X, TARGETS["two"]).coef_)


@pytest.mark.parametrize("seed", range(10))
def test_sgd_with_scikit_learns_parameters_nears_the_optimum(seed):
    """Accuracy would not do: the peer scores 0.43 to 0.63 by its seed, and the optimum 0.565."""
    scaled, y = X - np.arange(5), TARGETS["three"]

    def objective(model):
        signs = np.where(y[:, None] == model.fit(scaled, y).classes_, 1, -1)
        hinges = np.maximum(0, 1 - signs * model.decision_function(scaled))
        return hinges.mean(axis=0).sum() + 1e-4 / 2 * np.square(model.coef_).sum()

    theirs = linear_model.SGDClassifier(random_state=seed)
    best = svm.LinearSVC(loss="hinge", C=50, max_iter=10**6)
    assert objective(est.SGDClassifier(**theirs.get_params())) < min(
        1.02 * objective(best), objective(theirs)
    )


@pytest.mark.parametrize(
    ("name", "data", "parameters"),
    [
        ("LogisticRegression", "a9a", NEWTON),
        ("LogisticRegression", "german.numer", NEWTON),
        ("LogisticRegression", "dna.scale", {"C": 0.1, **NEWTON}),
        ("LinearRegression", "cpusmall", {"tol": 1e-14}),
        ("Ridge", "cpusmall", {"solver": "svd"}),
        ("Lasso", "cpusmall", {"precompute": True, **DESCENT}),
        ("PoissonRegressor", "cpusmall", NEWTON),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")
def test_agrees_on_real_data(name, data, parameters, data_folder):
    features, y = load_svmlight_file(data_folder / "libsvm" / data)
    theirs = peer(name)(**parameters).fit(features.toarray(), y)
    ours = getattr(est, name)(**{**parameters, "tol": 1e-13}).fit(features, y)
    sizes = features.toarray().std(axis=0)
    assert_allclose(ours.coef_ * sizes, theirs.coef_ * sizes, atol=1e-5 * np.abs(theirs.coef_ * sizes).max())


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 8), (10, 40), (12, 2500)])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_with_many_solutions_returns_the_shortest(shape, intercept, layout):
    random = np.random.default_rng(1)
    features = random.normal(size=shape) * random.uniform(0.1, 10, shape[1])
    features[:, 1], features[:, 2], features[:, 3] = 3 * features[:, 0], 0, 5
    y, weights = random.normal(size=shape[0]), random.integers(0, 4, shape[0])
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(features, y, weights)
    ours = est.LinearRegression(fit_intercept=intercept).fit(layout(features), y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    if layout is np.asarray:
        assert ours.rank_ == theirs.rank_
        assert_allclose(ours.singular_[: ours.rank_], theirs.singular_[: ours.rank_])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_targets_share_their_products(intercept, layout):
    rng = np.random.default_rng(2)
    X = (rng.normal(size=(500, 12)) @ rng.normal(size=(12, 12)) + 3) * 10 ** rng.uniform(-1, 1, 12)
    Y, weights = X @ rng.normal(size=(12, 70)) / 10 + rng.normal(size=(500, 70)), rng.uniform(0.5, 2, 500)
    Y[:, 5] = 0  # Its gap cannot be measured from the products.
    for name, alpha in ("Ridge", rng.uniform(0.1, 900, 70)), ("Lasso", 0.1), ("ElasticNet", 0.1):
        model = getattr(est, name)(alpha, fit_intercept=intercept).fit(layout(X), Y, weights)
        assert sum(result.n_passes > 0 for result in model.result_) == 1
        for k in (0, 5, 34, 35, 69):
            alone = clone(model).set_params(alpha=np.broadcast_to(alpha, 70)[k], max_time=60, tol=1e-12)
            alone.fit(X, Y[:, k], weights)
            assert model.result_[k].fun == pytest.approx(alone.result_.fun, rel=1e-8)
            assert_allclose(model.coef_[k], alone.coef_, atol=1e-6)


def test_several_targets_on_many_dependent_sparse_columns():
    rng = np.random.default_rng(3)
    X, Y = levels(rng, rows=900, categories=4, width=90), rng.normal(size=(900, 6))
    centred = X.toarray() - X.mean(axis=0)
    expected = np.linalg.lstsq(centred, Y - Y.mean(axis=0), rcond=1e-10)[0]
    assert_allclose(est.LinearRegression().fit(X, Y).coef_, expected.T, atol=1e-10)


def test_several_targets_are_fitted_as_each_is_alone():
    rng = np.random.default_rng(1)
    shapes, layouts = [(300, 6), (400, 110), (20, 700)], [np.asarray, sparse.csr_array]
    for (rows, features), layout, intercept in itertools.product(shapes, layouts, (True, False)):
        X, Y = rng.normal(size=(rows, features)) + 1, rng.normal(size=(rows, 3)) + 5
        weights = rng.uniform(0.5, 2, rows) * (np.arange(rows) > 1)
        offset = rng.normal(size=(rows, 3))
        for name in ("Ridge", "LinearRegression"):
            peer = getattr(linear_model, name)(fit_intercept=intercept).fit(X, Y - offset, weights)
            model = getattr(est, name)(fit_intercept=intercept).fit(layout(X), Y, weights, offset=offset)
            assert_allclose(model.coef_, peer.coef_, atol=1e-9)
            assert_allclose(model.intercept_, peer.intercept_, atol=1e-8)
            alone = clone(model).fit(layout(X), Y[:, 2], weights, offset=offset[:, 2])
            assert model.result_[2].converged
            assert model.result_[2].fun == pytest.approx(alone.result_.fun, rel=1e-8, abs=1e-20)


@pytest.mark.parametrize(
    ("shape", "mean"), [((300, 6), 0), ((300, 6), 1e7), ((20, 200), 0), ((20, 200), 1e5)]
)
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_ridge_keeps_the_digits_that_products_lose(shape, mean, noise):
    rng = np.random.default_rng(2)
    X = rng.normal(size=shape)
    X[:, 1] = X[:, 0] + noise * X[:, 1]
    Y = X @ rng.normal(size=(shape[1], 2)) + noise * rng.normal(size=(shape[0], 2))
    X += mean
    model = est.Ridge(1e-6).fit(X, Y)
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    best = linear_model.Ridge(1e-6, solver="svd").fit(X, Y).coef_

    def objective(coef):
        return np.square(X @ coef.T - Y).sum(axis=0) + 1e-6 * np.square(coef).sum(axis=1)

    assert_allclose(objective(model.coef_), objective(best), rtol=1e-7)


@pytest.mark.parametrize("noise", [1, 1e-5])
def test_a_faint_ridge_on_every_level_of_a_category_needs_one_factor(noise):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(8)[rng.integers(8, size=2000)], rng.normal(size=(2000, 3))])
    Y = X @ rng.normal(size=(11, 4)) + noise * rng.normal(size=(2000, 4))
    model, best = est.Ridge(1e-6).fit(X, Y), linear_model.Ridge(1e-6, solver="svd").fit(X, Y)
    assert all("sums of products" in result.message for result in model.result_)
    assert_allclose(model.coef_, best.coef_, atol=1e-6)
    assert_allclose(model.predict(X), best.predict(X), atol=1e-11)


def test_small_probabilities_keep_their_digits():
    model = est.LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.ones((1, 1)), np.zeros(1), np.arange(2)
    expected = [[1, 0], [1, np.exp(-50)], [0.5, 0.5], [np.exp(-50), 1], [0, 1]]
    assert_allclose(model.predict_proba([[-1e4], [-50], [0], [50], [1e4]]), expected, rtol=1e-14)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("alpha", [0.2, 100])
def test_predict_names_a_bad_entry_even_if_its_coefficient_is_zero(layout, bad, alpha):
    model, new = est.Lasso(alpha).fit(X, NOISY), X.copy()
    new[7, 2] = bad
    assert model.coef_[2] == 0
    with pytest.raises(ValueError, match="row 7, column 2"):
        model.predict(layout(new))


def test_least_squares_keeps_columns_in_tiny_and_huge_units():
    k = np.arange(50.0)
    features = np.column_stack([1.6e12 + 1000 * k, 1e-9 * np.sin(k)])
    fit = est.LinearRegression().fit(features, 3 * k + 1 + 2 * np.sin(k))
    assert_allclose(fit.coef_, [0.003, 2e9], rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_positive_coefficients_match_nnls(seed):
    from scipy.optimize import nnls

    random = np.random.default_rng(seed)
    features = random.normal(size=(40, 15)) @ random.normal(size=(15, 15))
    y = random.normal(size=40)
    fit = est.LinearRegression(positive=True, fit_intercept=False).fit(features, y)
    assert_allclose(fit.coef_, nnls(features, y)[0], atol=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_svm_takes_any_penalty_on_raw_columns(loss, penalty):
    features, y = load_iris(return_X_y=True)
    fit = est.LinearSVC(penalty, loss).fit(features + 1000, y)
    assert all(result.converged for result in fit.result_)
    assert fit.score(features + 1000, y) > 0.92


def test_offset_is_a_known_part_of_the_prediction():
    fit = est.PoissonRegressor(alpha=0).fit(np.zeros((2, 1)), [2, 9], offset=np.log([1, 10]))
    assert_allclose(fit.predict(np.zeros((2, 1)), offset=np.log([3, 5])), [3, 5], rtol=1e-6)
    shifted = est.Ridge().fit(X, NOISY - OFFSET)
    fit = est.Ridge().fit(X, NOISY, offset=OFFSET)
    assert_allclose(fit.predict(X, offset=OFFSET), shifted.predict(X) + OFFSET)


@pytest.mark.parametrize("name", est.__all__)
def test_an_offset_in_fit_is_needed_ever_after(name):
    estimator = getattr(est, name)()
    y = target_for(estimator)
    offset = np.column_stack([OFFSET, -OFFSET, 0 * OFFSET]) if y.dtype.kind == "i" else OFFSET
    estimator.fit(X, y, offset=offset)
    assert np.isfinite(estimator.score(X, y, offset=offset))
    for call in (lambda: estimator.predict(X), lambda: estimator.score(X, y)):
        with pytest.raises(ValueError, match="fitted with an offset"):
            call()
    with pytest.raises(ValueError, match="offset must have shape"):
        estimator.predict(X, offset=offset[:5])
    with pytest.raises(ValueError, match="offset must have shape"):
        estimator.fit(X, y, offset=np.zeros((200, 4)))


def test_penalty_factor_is_a_change_of_units():
    factors = np.array([0.5, 1, 2, 4, 0.1])
    fit = est.Lasso(0.1, penalty_factor=factors, tol=1e-13).fit(X, NOISY)
    rescaled = linear_model.Lasso(0.1, **DESCENT).fit(X / factors, NOISY)
    assert_allclose(fit.coef_, rescaled.coef_ / factors, atol=1e-6)


def test_l1_for_counts_meets_its_optimality_conditions():
    y = TARGETS["counts"]
    fit = est.PoissonRegressor(alpha=0.1, l1_ratio=1, tol=1e-13).fit(X, y)
    pull = X.T @ (y - fit.predict(X)) / len(y)
    is_zero = fit.coef_ == 0
    assert is_zero.any() and (np.abs(pull[is_zero]) < 0.1).all()
    assert_allclose(pull[~is_zero], 0.1 * np.sign(fit.coef_[~is_zero]), atol=1e-5)


@pytest.mark.parametrize("estimator", [est.LogisticRegression(), est.LinearSVC(loss="hinge")])
def test_a_warm_start_is_no_slower_where_dual_ascent_is_quickest(estimator):
    words, topics = word_counts(3000, 20_000, 2)
    words = normalize(words)
    cold = clone(estimator).fit(words, topics).result_
    warm = clone(estimator).set_params(warm_start=True).fit(words[::2], topics[::2])
    stepped = copy.deepcopy(warm).set_params(max_iter=0)
    assert_allclose(stepped.fit(words, topics).coef_, warm.coef_)
    for _ in range(2):
        assert warm.fit(words, topics).result_.n_passes <= cold.n_passes
        assert warm.result_.fun == pytest.approx(cold.fun, rel=1e-8)


@pytest.mark.parametrize("condition", [1e2, 1e4, 9e4, 1e6])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize(("rows", "features", "rank"), [(300, 40, 40), (300, 40, 25), (40, 300, 40)])
def test_least_squares_with_a_known_spectrum(rows, features, rank, targets, condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in (rows, features))
    values, y = np.geomspace(1, 1 / condition, rank), rng.normal(size=(rows, targets))
    fit = est.LinearRegression(fit_intercept=False).fit(left * values @ right.T, y)
    expected = y.T @ left / values @ right.T
    assert fit.rank_ == rank
    assert_allclose(fit.singular_[:rank], values, rtol=1e-6 if condition < 1e5 else 1e-3)
    assert_allclose(fit.coef_, expected, atol=1e-14 * condition**2 * np.abs(expected).max())


def test_limits_solver_and_warm_start():
    y = TARGETS["two"]
    best = est.LogisticRegression().fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as caught:
        short = est.LogisticRegression(max_iter=1, warm_start=True).fit(X, y)
    assert caught[0].filename == __file__
    assert short.n_iter_ == [1] and short.result_.status is sg.Status.LIMIT
    assert short.set_params(max_iter=100).fit(X, y).n_iter_ < best.n_iter_
    assert est.LogisticRegression(max_time=0).fit(X, y).result_.status is sg.Status.LIMIT
    dual = est.LogisticRegression(solver=sg.SDCA(), C=0.1, max_iter=1000).fit(X, y)
    assert isinstance(dual.result_.method, sg.SDCA) and dual.result_.converged
    with pytest.raises(ValueError, match="cannot start from"):
        short.fit(X[:, :3], y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (est.LogisticRegression(C=0), "C must be"),
        (est.LogisticRegression(alpha=-1), "alpha must be"),
        (est.LogisticRegression(alpha=2, C=2), "C or alpha, not both"),
        (est.LogisticRegressionCV(alphas=[1, -1]), "alphas must be"),
        (est.LogisticRegressionCV(alphas=[]), "alphas must be a count or a list"),
        (est.LogisticRegressionCV(alphas=[1], Cs=[1]), "Cs or alphas, not both"),
        (est.LogisticRegression(l1_ratio=2), "l1_ratio must be"),
        (est.LogisticRegression(solver="magic"), "solver must be"),
        (est.LogisticRegression(class_weight={7: -1}), "class_weight must be"),
        (est.LinearSVC(multi_class="crammer_singer"), "multi_class must be"),
        (est.Ridge(alpha=[1, 2]), "2 entries"),
        (est.Lasso(penalty_factor=[1, 2]), "penalty_factor must have shape"),
        (est.TweedieRegressor(power=1.5, link="identity"), "identity link"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, target_for(estimator))
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize("name", est.__all__)
def test_pickle_holds_neither_data_nor_compiled_objects(name):
    estimator = getattr(est, name)()
    if hasattr(estimator, "alphas"):
        estimator.set_params(alphas=3)
    many, y = np.tile(X, (20, 1)), np.tile(target_for(estimator), 20)
    saved = pickle.dumps(estimator.fit(many, y))
    assert len(saved) < y.nbytes
    assert not any("sgfast._core" in str(argument) for _, argument, _ in pickletools.genops(saved))
    assert_array_equal(pickle.loads(saved).predict(X), estimator.predict(X))


def test_grid_search_in_other_processes():
    def search(logistic, n_jobs):
        grid = {"logisticregression__C": [1e-3, 1.0]}
        return GridSearchCV(make_pipeline(StandardScaler(), logistic), grid, n_jobs=n_jobs)

    ours = search(est.LogisticRegression(), 2).fit(X, TARGETS["three"])
    theirs = search(linear_model.LogisticRegression(**NEWTON), 1).fit(X, TARGETS["three"])
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_offsets_are_routed_through_a_pipeline():
    y = TARGETS["counts"]
    with sklearn.config_context(enable_metadata_routing=True):
        model = est.PoissonRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        pipeline = make_pipeline(StandardScaler(with_std=False), model)
        scores = cross_val_score(pipeline, X, y, cv=KFold(2), params={"offset": OFFSET})
    by_hand = clone(model).fit(X[100:], y[100:], offset=OFFSET[100:])
    assert scores[0] == pytest.approx(by_hand.score(X[:100], y[:100], offset=OFFSET[:100]), rel=1e-4)


def test_the_core_does_not_import_the_extras():
    program = (
        "import sys, sgfast as sg; p = sg.LinearModel([[0.], [1], [3]], [0, 2, 1], loss='squared', l2=1);"
        "p.covariance(sg.path(p, 2).results[0].x); assert not {'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
