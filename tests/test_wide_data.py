"""Ridge models with more columns than rows, and the methods that suit them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import SMOOTH_LOSSES, Reference, assert_optimal, draw_targets, small_problem, word_counts
from scipy import optimize, sparse

import sgfast as sg
from sgfast import estimators as est
from sgfast._native import core
from sgfast.estimators import _side_by_side


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_each_preconditioner_reaches_the_optimum(loss, density, intercept):
    l2 = np.geomspace(0.01, 1, 50)
    options = {"density": density, "extras": True, "l2": l2, "intercept": intercept}
    reference = small_problem(loss, rows=30, features=50, **options)
    optimum = reference.optimum()
    for kind in ["rows", "diagonal"] + ["kernel"] * (loss != "softmax"):
        for method in sg.LBFGS(kind), sg.NewtonCG(kind), sg.GradientDescent(preconditioner=kind):
            assert_optimal(reference, sg.minimize(reference.model(), method), optimum=optimum)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_rows_is_the_inverse_hessian_when_it_keeps_every_row(layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 60))
    model = sg.LinearModel(layout(X), X[:, 0] > 0, loss="logistic", l2=0.5, intercept=False)
    objective, x, gradient = model._objective(), rng.normal(size=60) / 8, rng.normal(size=60)
    inverse = objective.curvature(objective.evaluate(x), 1.0).approximate(core.Approximation.HEAVY_ROWS, 0.0)
    assert_allclose(inverse.apply(gradient), np.linalg.solve(model.hessian(x), gradient), atol=1e-5)


def test_a_huge_entry_in_a_column_of_its_own():
    X, y = word_counts(40, 60, 2)
    X = sparse.hstack([X, 1e12 * sparse.eye_array(40, 2)], "csr")
    reference = Reference(X, y, "squared", l2=0.1)
    assert_optimal(reference, sg.minimize(reference.model(), sg.LBFGS("rows")))


def test_raw_word_counts_change_to_rows_where_dual_ascent_cannot_start():
    passes = np.zeros(2)
    for seed in range(6):  # Rounding alone moves one run's passes by a fifth.
        X, y = word_counts(1500, 4000, 6, seed)
        model = sg.LinearModel(X, y, loss="softmax", l2=0.1 / len(y))
        result = sg.minimize(model, x0=np.zeros(model.size))
        by_products = sg.minimize(model, sg.NewtonCG("diagonal"))
        assert result.converged
        assert result.method.preconditioner == "rows"
        assert result.fun == pytest.approx(by_products.fun, rel=2e-8)
        passes += result.n_passes, by_products.n_passes
    assert passes[0] < passes[1] / 2


@pytest.mark.parametrize("kind", [est.LinearSVC, est.Ridge])
def test_classes_fitted_side_by_side_equal_those_fitted_in_turn(kind, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((6500, 9000), density=0.004, format="csr", rng=rng)
    scores = X @ rng.normal(size=(9000, 4))
    y = scores if kind is est.Ridge else scores.argmax(axis=1)
    monkeypatch.setattr(_side_by_side, "default_threads", lambda: 2)
    together = kind(random_state=np.random.RandomState(0)).fit(X, y)
    with pytest.warns(sg.ConvergenceWarning, match="max_iter=1 "):
        kind(max_iter=1).fit(X, y)
    assert_array_equal(together.coef_, kind(random_state=np.random.RandomState(0)).fit(X, y).coef_)
    for k, coef in enumerate(together.coef_):
        alone = kind().fit(X, y[:, k] if kind is est.Ridge else y == k)
        assert_allclose(coef, alone.coef_.ravel(), atol=2e-3)


@pytest.mark.parametrize("shape", [(1000, 30), (50, 600)])
@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"penalty": "l1"}], ids=str)
def test_dense_classes_side_by_side_reach_each_optimum(options, shape, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), np.arange(shape[0]) % 5
    monkeypatch.setattr(_side_by_side, "default_threads", lambda: 2)
    for k, result in enumerate(est.LinearSVC(**options).fit(X, y).result_):
        assert result.fun == pytest.approx(est.LinearSVC(**options).fit(X, y == k).result_.fun, rel=2e-8)


def test_rows_needs_a_ridge():
    with pytest.raises(ValueError, match="needs l2 > 0"):
        sg.minimize(small_problem("logistic").model(), sg.LBFGS("rows"))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("loss", "passes"), [("squared_hinge", 120), ("hinge", 500)])
def test_a_weakly_penalised_margin_on_few_rows_takes_few_passes(loss, passes, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 800)) * (rng.random((400, 800)) < 0.2)
    result = sg.minimize(sg.LinearModel(layout(X), X[:, :50].sum(axis=1) > 0, loss=loss, l2=1e-4))
    assert result.converged
    assert result.n_passes < passes


@pytest.mark.parametrize(("overlap", "preconditioner"), [(0, "diagonal"), (1, "sampled")])
def test_uncorrelated_columns_need_no_factor(overlap, preconditioner):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1500, 401))
    X = (Z[:, 1:] + overlap * Z[:, :-1] + 3) * rng.lognormal(size=400)
    y = Z[:, :20].sum(axis=1) + 9 * rng.normal(size=1500) > 0
    model = sg.LinearModel(X, y, loss="logistic", l2=0.01)
    result = sg.minimize(model)
    assert result.method.preconditioner == preconditioner
    assert result.fun == pytest.approx(sg.minimize(model, sg.Newton(), tol=1e-12).fun, rel=1e-8)


def two_huge_columns(rng):
    return rng.normal(size=(20, 70)) * np.append(10 ** rng.uniform(6, 9, 2), np.ones(68))


@pytest.mark.parametrize("loss", ["logistic", "squared", "hinge"])
def test_another_method_takes_over_from_a_kernel_that_is_lost_in_rounding(loss):
    for rng in map(np.random.default_rng, range(12)):
        reference = Reference(two_huge_columns(rng), draw_targets(rng, loss, np.zeros(20)), loss, l2=1e-3)
        assert_optimal(reference, sg.minimize(reference.model()))


@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
def test_such_a_kernel_confirms_no_gap():
    for rng in map(np.random.default_rng, range(130)):
        model = sg.LinearModel(two_huge_columns(rng), np.sign(rng.normal(size=20)), loss="logistic", l2=1e-3)
        best = sg.minimize(model, sg.Newton(), tol=1e-12)
        for noise, tol in [(0.1, 1e-2), (0.01, 1e-4)]:
            x0 = best.x * (1 + noise * rng.normal(size=71))
            result = sg.minimize(model, sg.LBFGS("kernel"), x0=x0, tol=tol, max_iter=100)
            assert not result.converged or result.fun * (1 - tol) <= best.fun


@pytest.mark.parametrize("spread", [0.0, 1.5, 2.2])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_on_repeated_documents_returns_the_shortest_solution(spread, intercept):
    rng = np.random.default_rng(0)
    X = word_counts(150, 4000, 2)[0].toarray()
    X = X[:, X.any(axis=0)]
    X[:5], X[5:15] = X[15:20], X[20:30] + (rng.random((10, X.shape[1])) < 0.003)
    X *= 10 ** (spread * rng.normal(size=X.shape[1]))
    Y, weights = rng.normal(size=(150, 2)) * [1, 1e5], rng.integers(4, size=150)
    fit = est.LinearRegression(fit_intercept=intercept).fit(sparse.csr_array(X), Y, weights)
    A, B = (np.sqrt(weights)[:, None] * (each - intercept * np.average(each, 0, weights)) for each in (X, Y))
    expected = np.linalg.lstsq(A, B, 1e-11)[0].T
    assert (np.linalg.norm(fit.coef_ - expected, axis=1) < 1e-7 * np.linalg.norm(expected, axis=1)).all()


def test_least_squares_fits_long_and_short_documents_exactly_in_a_few_passes():
    X, y = word_counts(400, 20_000, 5)
    X = X[np.diff(X.indptr) > 10]
    fit = est.LinearRegression().fit(X, y[: X.shape[0]])
    assert_allclose(fit.predict(X), y[: X.shape[0]], atol=1e-11)
    assert fit.result_.converged
    assert fit.result_.n_passes < 100


@pytest.mark.parametrize("seed", range(12))
def test_a_lasso_that_is_nearly_a_linear_programme(seed):
    """Columns with one large mean fit a constant almost exactly, so l1 is nearly all of the value."""
    X, y = np.random.default_rng(seed).normal(size=(20, 2000)) + 1000, np.full(20, 1e5)
    model = sg.LinearModel(X, y, loss="squared", l1=0.1, intercept=False)
    vertex = optimize.linprog(np.ones(4000), A_eq=np.hstack([X, -X]), b_eq=y).x
    support, x = np.flatnonzero(vertex[:2000] - vertex[2000:]), np.zeros(2000)
    x[support] = np.linalg.lstsq(X[:, support], y)[0]
    result = sg.minimize(model)
    assert result.converged
    assert model.value(result.x) <= model.value(x) * (1 + 1e-8)
