"""Paths against separate fits, and cross-validation against scikit-learn or a plain loop."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, make_scorer, mean_absolute_error, mean_poisson_deviance
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import sgfast as sg
from sgfast import estimators as est
from sgfast.along import fits_along
from sgfast.runs import Settings

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 8)) * (rng.random((240, 8)) < 0.7) + [3, 0, 0, 0, 0, 0, 0, 0]
SIGNAL = X[:, :3] @ [0.5, -0.7, 0.3] - 1.5
REAL, COUNTS = SIGNAL + rng.normal(size=240), rng.poisson(np.exp(SIGNAL))
CLASSES = np.digitize(REAL, [-0.5, 0.5])
WEIGHTS, OFFSET, GROUPS = rng.integers(0, 4, 240) / 2, rng.normal(size=240) / 3, np.arange(240) // 10
TARGETS = {"squared": REAL, "poisson": COUNTS, "logistic": REAL > 0, "softmax": CLASSES, "hinge": REAL > 0}


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("l2", "l1"), [(0, 1), (1, 0), (0.5, np.arange(8.0))])
@pytest.mark.parametrize("loss", TARGETS)
def test_each_fit_on_a_path_is_the_optimum(loss, l2, l1, layout):
    def model(strength):
        more = {} if loss == "softmax" else {"offset": OFFSET, "intercept": layout is np.asarray}
        penalty = {"l2": strength * l2, "l1": strength * l1}
        return sg.LinearModel(layout(X), TARGETS[loss], loss=loss, sample_weight=WEIGHTS, **penalty, **more)

    path = sg.path(model(1), 5)
    assert path.converged
    for strength, result, coef in zip(path.strengths, path.results, path.coef, strict=True):
        alone = model(strength)
        assert result.fun == pytest.approx(alone.value(result.x), rel=1e-10)
        assert result.fun <= sg.minimize(alone, tol=1e-10).fun * (1 + 1e-8)
        assert_allclose(coef, alone.split(result.x)[0])


@pytest.mark.parametrize("loss", ["squared", "poisson", "softmax"])
def test_a_path_starts_where_the_first_coefficient_is_about_to_move(loss):
    path = sg.path(sg.LinearModel(X, TARGETS[loss], loss=loss, l1=np.arange(8.0)), 2, ratio=0.99, tol=1e-12)
    assert not path.coef[0][..., 1:].any() and path.coef[1][..., 1:].any()


@pytest.mark.parametrize("loss", ["logistic", "huber", "softmax"])
def test_a_constant_column_without_a_penalty_stays_at_zero(loss):
    """Its gradient is rounding error, from which a sampled Hessian must learn nothing."""
    rng = np.random.default_rng(0)
    Z = np.column_stack([np.full(20_000, 2020.0), rng.normal(size=(20_000, 7))])
    y = Z[:, 1] - Z[:, 2] + rng.normal(size=20_000)
    y = {"logistic": y > 0, "huber": y, "softmax": np.digitize(y, [-1, 1])}[loss]
    path = sg.path(sg.LinearModel(Z, y, loss=loss, l1=np.arange(8.0)), 8)
    assert path.converged and not path.coef[..., 0].any()


@pytest.mark.parametrize("loss", ["squared", "logistic", "huber", "squared_hinge"])
@pytest.mark.parametrize("shape", [(20_000, 12), (150, 300)])
@pytest.mark.parametrize("seed", range(3))
def test_a_whole_category_without_a_penalty_does_not_drift_along_a_path(loss, shape, seed):
    """Its levels add up to the intercept's column. Huge weights would ruin a row of an unseen level."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=shape)
    Z[:, :4] = np.eye(4)[np.arange(len(Z)) % 4]
    y = Z[:, 5:10] @ rng.normal(size=5) / 2 + rng.normal(size=len(Z))
    y = y > 0 if loss in ("logistic", "squared_hinge") else y
    path = sg.path(sg.LinearModel(Z, y, loss=loss, l1=1.0 * (np.arange(shape[1]) > 3)), 12, ratio=1e-2)
    assert path.converged and np.abs(path.coef[:, :4]).max() < 30


@pytest.mark.parametrize("outlier", [1000, 99_999])
def test_a_start_from_other_rows_is_dropped_if_an_outlier_spoils_it(outlier):
    spoilt = X.copy()
    spoilt[5, 0] = outlier
    searched = est.TweedieRegressorCV(power=1, alphas=[0.01], scoring=lambda *_: 0.0)
    warm = est.PoissonRegressor(alpha=0.01, warm_start=True).fit(X, COUNTS)
    expected = est.PoissonRegressor(alpha=0.01).fit(spoilt, COUNTS).result_.fun
    for estimator in searched, warm:
        assert estimator.fit(spoilt, COUNTS).result_.fun == pytest.approx(expected, rel=1e-8)


def test_a_near_exact_fit_returns_to_the_real_rows():
    y = 1e6 * SIGNAL + rng.normal(size=240) * 1e-3
    result = sg.path(sg.LinearModel(X, y, loss="squared", l2=1), [1, 1e-3, 1e-9, 1e-20, 0]).results[-1]
    assert result.fun == pytest.approx(sg.minimize(sg.LinearModel(X, y, loss="squared")).fun, rel=1e-5)


@pytest.mark.parametrize("rows", [400, 60])
@pytest.mark.parametrize(("l2", "twins"), [(0, 0), (0, 10), (0.1, 10)])
def test_a_long_lasso_path_on_many_overlapping_columns(l2, twins, rows):
    """Coefficients come and go a few at a time, so one factor serves many strengths."""
    rng = np.random.default_rng(1)
    Z = np.cumsum(rng.normal(size=(rows, 120)), axis=1)
    Z[:, :twins] = Z[:, 60 : 60 + twins]
    y = Z @ rng.normal(size=120) + 5 * rng.normal(size=rows)
    path = sg.path(sg.LinearModel(Z, y, loss="squared", l1=1, l2=l2), 150, ratio=1e-6, tol=1e-10)
    assert path.converged and (np.diff(1 * (path.coef != 0), axis=0) < 0).any()
    for strength, coef, intercept in zip(path.strengths, path.coef, path.intercept, strict=True):
        pulls = Z.T @ (y - Z @ coef - intercept) / (rows * strength) - l2 * coef
        assert_allclose(pulls, np.where(coef == 0, np.clip(pulls, -1, 1), np.sign(coef)), atol=1e-4)


def test_warm_starts_save_passes():
    path = sg.path(sg.LinearModel(X, COUNTS, loss="poisson", l1=1), 30)
    cold = [sg.minimize(sg.LinearModel(X, COUNTS, loss="poisson", l1=l1)) for l1 in path.strengths]
    assert sum(result.n_passes for result in path.results) < 0.7 * sum(result.n_passes for result in cold)


def test_an_abandoned_path_ends_within_its_fit():
    rng = np.random.default_rng(0)
    problem = sg.LinearModel(rng.normal(size=(200, 5)), rng.integers(2, size=200), loss="logistic", l1=1.0)
    assert not list(fits_along(problem, np.array([1e-3, 1e-4]), None, Settings(), None, stop=lambda: True))


def test_bad_paths_are_refused():
    with pytest.raises(ValueError, match="give it one"):
        sg.path(sg.LinearModel(X, REAL, loss="squared"))
    with pytest.raises(ValueError, match="nonnegative"):
        sg.path(sg.LinearModel(X, REAL, loss="squared", l1=1), [1, -1])


def test_plot_draws_the_coefficients_and_keeps_names_as_text():
    from matplotlib.figure import Figure

    path = sg.path(sg.LinearModel(X, REAL, loss="squared", l1=1), 10, ratio=0.3)
    ax = path.plot(Figure().subplots(), names=[f"${j}^^$" for j in range(8)])
    ax.figure.draw_without_rendering()
    assert len(ax.lines) == path.coef.any(axis=0).sum()
    assert_allclose(ax.lines[0].get_ydata(), path.coef[::-1, np.abs(path.coef).max(axis=0).argmax()])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"cv": TimeSeriesSplit(3), "fit_intercept": False}),
        ("LassoCV", {"alphas": [0.01, 0.3, 0.1], "positive": True}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": ShuffleSplit(3, random_state=0)}),
    ],
)
@pytest.mark.parametrize("rows", [240, 12])
def test_least_squares_cv_matches_scikit_learn(name, parameters, rows):
    parameters = {"alphas": 12, "eps": 0.01, "tol": 1e-13, "max_iter": 10**6, **parameters}
    data = X[:rows], REAL[:rows], WEIGHTS[:rows] + (rows < 100)
    ours, theirs = (getattr(module, name)(**parameters).fit(*data) for module in (est, linear_model))
    for attribute in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("y", [REAL > 0, np.array(["a", "b", "c"])[CLASSES]], ids=["two", "three"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"alphas": [100, 1, 10], "class_weight": "balanced"},
        {"alphas": 3, "scoring": "neg_log_loss", "use_legacy_attributes": True},
        {"alphas": [10, 0], "scoring": "neg_brier_score", "class_weight": "balanced", "refit": False},
        {"Cs": [0.01, 1, 0.1], "scoring": "neg_log_loss", "class_weight": "balanced"},
        {"Cs": [0.01, 1, 0.1], "scoring": "balanced_accuracy", "refit": False},
        {"alphas": [9, 3], "l1_ratios": [0.5, 1], "solver": "newton-cd-gram", "scoring": "neg_log_loss"},
    ],
)
def test_logistic_cv_matches_scikit_learn(y, parameters):
    parameters = {"cv": 3, "tol": 1e-13, "solver": "newton-cholesky", **parameters}
    ours, theirs = (m.LogisticRegressionCV(**parameters).fit(X, y, WEIGHTS + 1) for m in (est, linear_model))
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for attribute in (
        "alphas_",
        "alpha_",
        "Cs_",
        "C_",
        "l1_ratio_",
        "scores_",
        "coefs_paths_",
        "coef_",
        "intercept_",
    ):
        mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
        if isinstance(expected, dict):
            assert mine.keys() == expected.keys()
            mine, expected = list(mine.values()), list(expected.values())
        assert_allclose(mine, expected, atol=1e-5, strict=True)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_area_under_the_roc_curve_is_scikit_learns_even_with_ties(class_weight, weights):
    options = {"l1_ratios": [1], "alphas": [1e4, 20, 1], "class_weight": class_weight}
    labels = np.where(REAL > 0, "no", "yes")
    quick, plain = (
        est.LogisticRegressionCV(scoring=scoring, **options).fit(X.round(), labels, weights).scores_
        for scoring in ("roc_auc", get_scorer("roc_auc"))
    )
    assert_allclose(quick, plain, rtol=1e-12)


def test_a_fold_of_one_class_has_no_area_under_the_roc_curve():
    y, rows = REAL > 0, np.arange(240)
    splits = [(rows[:200], rows[200:]), (rows[:200], 200 + np.flatnonzero(y[200:]))]
    with pytest.warns(UndefinedMetricWarning), pytest.raises(ValueError, match="every score is NaN"):
        est.LogisticRegressionCV(scoring="roc_auc", cv=splits).fit(X, y)


def reads_its_rows(estimator, X, y, sample_weight):
    assert len(X["kind"]) == len(y)
    return -mean_absolute_error(y, estimator.predict(X), sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("scoring", "error"),
    [
        (None, mean_poisson_deviance),
        ("neg_mean_absolute_error", mean_absolute_error),
        (reads_its_rows, mean_absolute_error),
    ],
)
def test_groups_weights_offsets_and_frames_match_a_plain_loop(scoring, error):
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=np.array(["u", "v"])[GROUPS % 2])
    common = {"power": 1, "l1_ratio": 0.5, "tol": 1e-13}
    fit = est.TweedieRegressorCV(alphas=4, cv=GroupKFold(3), scoring=scoring, **common)
    fit.fit(table, COUNTS, WEIGHTS, offset=OFFSET, groups=GROUPS)

    def alone(alpha, rows):
        model = est.TweedieRegressor(alpha=alpha, **common)
        return model.fit(table.iloc[rows], COUNTS[rows], WEIGHTS[rows], offset=OFFSET[rows])

    for fold, (train, test) in enumerate(GroupKFold(3).split(X, groups=GROUPS)):
        for alpha, score in zip(fit.alphas_, fit.scores_[:, fold], strict=True):
            predictions = alone(alpha, train).predict(table.iloc[test], offset=OFFSET[test])
            assert -score == pytest.approx(
                error(COUNTS[test], predictions, sample_weight=WEIGHTS[test]), rel=1e-5
            )
    assert fit.alpha_ == fit.alphas_[fit.scores_.mean(axis=1).argmax()]
    assert_allclose(fit.coef_, alone(fit.alpha_, slice(None)).coef_, atol=1e-5)


@pytest.mark.parametrize("estimator", [est.LassoCV(alphas=20), est.LogisticRegressionCV(l1_ratios=[0, 1])])
@pytest.mark.parametrize("shape", [(2000, 20), (100, 300)])
def test_folds_side_by_side_score_as_they_do_in_turn(estimator, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = 1.0 * (X[:, 0] + rng.normal(size=len(X)) > 0)
    estimator = clone(estimator).set_params(cv=4, tol=1e-12, scoring="neg_mean_squared_error")
    with threadpool_limits(1):
        in_turn = clone(estimator).fit(X, y)
    assert_allclose(estimator.fit(X, y).scores_, in_turn.scores_, rtol=1e-5)
    assert np.array_equal(estimator.coef_, clone(estimator).fit(X, y).coef_)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_positive_bounds_the_fits_and_leaves_the_grid_alone(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5))
    y = X[:, 0] - X[:, 1] + rng.normal(size=100)
    free, bounded = (est.ElasticNetCV(l1_ratio=l1_ratio, positive=each).fit(X, y) for each in (False, True))
    assert np.array_equal(bounded.alphas_, free.alphas_)
    assert bounded.coef_.min() == 0 > free.coef_.min()
    assert bounded.mse_path_.min() > free.mse_path_.min()


def test_groups_and_weights_are_routed():
    scoring = make_scorer(mean_absolute_error, greater_is_better=False)
    direct = est.LassoCV(alphas=5, cv=GroupKFold(3), scoring=scoring).fit(X, REAL, WEIGHTS, groups=GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        model = est.LassoCV(alphas=5, cv=GroupKFold(3), scoring=scoring.set_score_request(sample_weight=True))
        make_pipeline(model.set_fit_request(sample_weight=True)).fit(
            X, REAL, groups=GROUPS, sample_weight=WEIGHTS
        )
    assert_allclose(model.scores_, direct.scores_)


@pytest.mark.parametrize(
    "estimator", [est.LassoCV(alphas=5), est.LogisticRegressionCV(Cs=[1e-3], scoring="roc_auc")]
)
def test_folds_do_not_copy_x(estimator):
    features = np.random.default_rng(1).normal(size=(8000, 150))
    tracemalloc.start()
    estimator.set_params(cv=KFold(2)).fit(features, features[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 3


@pytest.mark.parametrize("seed", range(12))
def test_least_squares_paths_on_awkward_columns(seed):
    random = np.random.default_rng(seed)
    levels = np.eye(4)[random.integers(0, 4, 150)]
    close = random.normal(size=(150, 1)) + 10.0 ** -(seed % 6) * random.normal(size=(150, 4))
    features = np.hstack([levels, close, close[:, :1], np.ones((150, 1)), np.zeros((150, 1))])
    y = features @ random.normal(size=11) + random.normal(size=150)
    features = features * 10.0 ** random.integers(-3, 4, 11) + 1e4 * (seed % 2)
    model = sg.LinearModel(features, y, loss="squared", l1=1.0 * (seed % 3 > 0), l2=1.0 * (seed % 3 < 2))
    path = sg.path(model, 8, ratio=1e-9)
    for strength, result in zip(path.strengths, path.results, strict=True):
        alone = model._with_penalty(strength * model.l2, strength * model.l1)
        assert alone.value(result.x) <= sg.minimize(alone, tol=1e-9).fun * (1 + 1e-8)


def test_a_ridge_path_on_long_sparse_rows():
    features = sparse.random_array((4000, 100), density=0.14, format="csr", rng=0)
    y = features @ np.cos(np.arange(100)) > 0
    path = sg.path(sg.LinearModel(features, y, loss="logistic", l2=1), [1e-2, 1e-4, 1e-6])
    best = sg.minimize(sg.LinearModel(features, y, loss="logistic", l2=1e-6), tol=1e-12)
    assert path.converged and path.results[-1].fun == pytest.approx(best.fun, rel=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_one_tall_fit_from_the_sums_of_sorted_raw_rows(l1_ratio, weighted):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(9000, 12)) + np.sort(rng.normal(size=9000))[:, None]
    raw, y = (Z + 1e4) * np.logspace(-2, 2, 12), Z[:, :4].sum(axis=1) + rng.normal(size=9000)
    weights = rng.lognormal(size=9000) if weighted else None
    ours = est.ElasticNet(0.01, l1_ratio=l1_ratio).fit(raw, y, weights)
    theirs = linear_model.ElasticNet(0.01, l1_ratio=l1_ratio, tol=1e-13).fit(raw, y, weights)
    assert ours.result_.n_passes == 0
    assert_allclose(ours.predict(raw), theirs.predict(raw), atol=1e-6)
    assert np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)
