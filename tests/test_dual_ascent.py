"""SDCA: its threads, its intercept, and the ties that shorten long rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Reference, assert_optimal, draw_targets, small_problem, word_counts
from scipy import sparse
from sklearn import svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

import sgfast as sg
from sgfast._native import core

DUAL_LOSSES = ["squared", "logistic", "softmax", "hinge", "squared_hinge"]


@pytest.mark.parametrize("threads", [1, 2])
def test_dual_ascent_on_a_rare_topic(threads):
    """Every row shares the common words' error, which a few chosen rows must not be left to mend."""
    X, y = word_counts(6000, 40_000, 20)
    X = TfidfTransformer(sublinear_tf=True).fit_transform(X)
    model = sg.LinearModel(X, y == 0, loss="logistic", l2=1 / len(y), intercept=False)
    result = sg.minimize(model, sg.SDCA(), n_threads=threads)
    assert result.converged
    assert result.n_passes < 12


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", DUAL_LOSSES)
def test_dual_ascent_on_two_threads(loss, intercept):
    options = {"density": 0.7, "extras": True, "l2": 0.02, "intercept": intercept}
    reference = small_problem(loss, rows=12_000, features=8, **options)
    model = reference.model()
    result = sg.minimize(model, sg.SDCA(), n_threads=2)
    assert_optimal(reference, result)
    assert np.array_equal(result.x, sg.minimize(model, sg.SDCA(), n_threads=1).x) != core.has_openmp
    assert_array_equal(sg.minimize(model, sg.SDCA(), n_threads=2, record=[1, 2, 7001, 12_345]).x, result.x)

    unfinished = sg.minimize(model, sg.SDCA(), n_threads=2, max_iter=7001)
    assert unfinished.n_iter == 7001
    assert unfinished.fun == pytest.approx(reference.value(unfinished.x), rel=1e-12)
    assert unfinished.gap >= 1 - result.fun / unfinished.fun


def test_the_intercept_of_dual_ascent_settles_on_few_rows():
    for seed in range(100):
        X, y = word_counts(8, 100, 2, seed)
        y[:2] = 0, 1
        model = sg.LinearModel(normalize(X), y, loss="squared_hinge", l2=0.5)
        assert sg.minimize(model, sg.SDCA(), max_epochs=200).converged


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_dual_ascent_is_given_time_where_no_factor_fits(loss):
    rng = np.random.default_rng(0)
    X = 10 * sparse.random_array((6500, 9000), density=0.002, format="csr", rng=rng)
    y = np.sign(X @ rng.normal(size=9000) + 1e-9)
    result = sg.minimize(sg.LinearModel(X, y, loss=loss, l2=1 / len(y), intercept=False))
    best = svm.LinearSVC(loss=loss, fit_intercept=False, tol=1e-9, max_iter=100_000).fit(X, y).coef_[0]
    assert result.converged
    assert result.method == sg.SDCA()
    assert_allclose(result.x, best, atol=1e-4 * np.abs(best).max())


def raw_problem(loss, seed, rows=150, features=20, layout=np.asarray, **arguments):
    """Columns in their own units, and a weak penalty, so that most are tied."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < np.linspace(0.3, 2, features))
    y = draw_targets(rng, loss, Z[:, :5].sum(axis=1) / 3)
    X = (Z + 5 * Z.all(axis=0)) * 10 ** rng.uniform(-1, 1.5, features)
    return Reference(layout(X), y, loss, l2=0.01, sample_weight=rng.uniform(0.3, 2, rows), **arguments)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", DUAL_LOSSES)
def test_ties_leave_the_optimum_and_the_bound_as_they_are(loss, intercept, layout):
    reference = raw_problem(loss, 0, layout=layout, intercept=intercept)
    model, optimum = reference.model(), reference.optimum()
    assert_optimal(reference, sg.minimize(model, sg.SDCA(), tol=1e-6), 1e-6, optimum)
    for epochs in 2, 5, 11, 23:
        early = sg.minimize(model, sg.SDCA(), max_epochs=epochs, tol=0)
        assert early.gap >= 1 - optimum / reference.value(early.x)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", DUAL_LOSSES)
def test_ties_hold_long_after_the_gap_is_lost_in_rounding(loss, intercept):
    for seed in range(3):
        reference = raw_problem(loss, seed, features=6, intercept=intercept)
        result = sg.minimize(reference.model(), sg.SDCA(), tol=0, max_epochs=3000)
        assert reference.value(result.x) == pytest.approx(reference.optimum(), rel=1e-8)


@pytest.mark.parametrize(
    ("loss", "passes"), [("logistic", 30), ("softmax", 40), ("squared_hinge", 60), ("hinge", 180)]
)
def test_raw_word_counts_take_few_passes(loss, passes):
    X, y = word_counts(1000, 20_000, 3)
    model = sg.LinearModel(X, y if loss == "softmax" else 1.0 * (y == 0), loss=loss, l2=1 / len(y))
    result = sg.minimize(model, tol=1e-6)
    assert result.converged
    assert result.method == sg.SDCA()
    assert result.n_passes < passes


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("features", [128, 203])
def test_bundled_rows_take_the_steps_of_single_ones(features, dtype, threads):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3001, features)).astype(dtype)
    y = draw_targets(rng, "softmax", X[:, 0])
    models = [sg.LinearModel(A, y, loss="softmax", l2=0.1, intercept=False) for A in (X, sparse.csr_array(X))]
    bundled, single = (sg.minimize(m, sg.SDCA(), max_iter=1999, n_threads=1).x for m in models)
    assert_allclose(bundled, single, atol=1e-12)

    plain = sg.minimize(models[0], sg.SDCA(), n_threads=threads)
    watched = sg.minimize(models[0], sg.SDCA(), n_threads=threads, record=[1, 2, 7, 3002, 4005])
    assert plain.converged
    assert_array_equal(watched.x, plain.x)


def test_a_path_changes_to_dual_ascent_as_its_penalty_weakens():
    X, y = word_counts(2000, 20_000, 2)
    model = sg.LinearModel(TfidfTransformer().fit_transform(X), y, loss="logistic", l2=1 / len(y))
    results = sg.path(model, np.geomspace(1e3, 1e-2, 6)).results
    assert all(result.converged for result in results)
    assert isinstance(results[0].method, sg.LBFGS)
    assert results[-1].method == sg.SDCA()


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
def test_a_limit_meant_for_iterations_is_not_spent_on_single_rows(loss):
    X, y = word_counts(3000, 20_000, 2)
    problem = sg.LinearModel(X, y, loss=loss, l2=1.0)
    unlimited, limited = sg.minimize(problem), sg.minimize(problem, max_iter=1000)
    assert isinstance(unlimited.method, sg.SDCA)
    assert limited.converged
    assert limited.fun == pytest.approx(unlimited.fun, rel=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_dual_ascent_settles_the_intercept_of_a_very_rare_class(seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((200, 100), density=0.05, rng=rng, format="csr")
    y = rng.random(200) < 0.3
    weights = np.where(~y & (rng.random(200) < 0.02), 1e7, 1.0)
    reference = Reference(X, y, "logistic", l2=0.001, sample_weight=weights)
    assert_optimal(reference, sg.minimize(reference.model(), sg.SDCA()))
