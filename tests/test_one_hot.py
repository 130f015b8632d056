"""Fits on tables of categories, whose columns depend on each other exactly."""

import pickle
from itertools import chain, repeat

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import Reference, assert_optimal, draw_targets
from scipy import sparse
from scipy.optimize import nnls

import sgfast as sg
from sgfast import estimators as est
from sgfast.pieces.rounds import Inquiry


def table(loss, rows, sizes, seed=0, *, nested=False):
    """Levels of uneven frequency, then a raw amount. If `nested`, the first category decides the second."""
    rng = np.random.default_rng(seed)
    codes = [(size * rng.random(rows) ** 2).astype(int) for size in sizes]
    if nested:
        codes[1] = codes[0] % sizes[1]
    levels = sparse.hstack([sparse.eye_array(n, format="csr")[c] for n, c in zip(sizes, codes, strict=True)])
    amount = rng.normal(size=(rows, 1))
    signal = levels @ rng.normal(size=sum(sizes)) / len(sizes) + amount[:, 0] / 2
    return sparse.hstack([levels, 5000 + 100 * amount], "csr"), draw_targets(rng, loss, signal)


@pytest.mark.parametrize(
    ("loss", "order", "arguments"),
    [
        ("squared", 1, {"l1": 1e-4}),
        ("squared", -1, {"l1": 1e-8, "intercept": False}),
        ("logistic", 1, {"l1": 1e-5, "l2": 1e-5}),
        ("poisson", -1, {"l1": 1e-5, "sample_weight": np.arange(1500) % 4}),
        ("huber", 1, {"l1": np.linspace(0, 2e-4, 332)}),
    ],
)
def test_a_long_category_is_fitted_exactly(loss, order, arguments):
    X, y = table(loss, 1500, [320, 8, 3], nested=True)
    reference = Reference(X[:, ::order], y, loss, **arguments)
    assert_optimal(reference, sg.minimize(reference.model()))


@pytest.mark.parametrize("strength", [1, 1e-2, 1e-4])
def test_a_long_category_takes_few_passes(strength):
    X, y = table("squared", 40_000, [6000, 16, 30], nested=True)
    result = sg.minimize(sg.LinearModel(X, y, loss="squared", l1=strength / len(y)))
    assert result.converged
    assert result.n_passes < 20


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l2", [0, 1e-7])
def test_several_long_categories_share_their_constant_at_least_cost(intercept, l2):
    X, y = table("squared", 30_000, [3000, 2500, 2000, 5])
    X, l1 = X[:, :-1], 1e-7
    result = sg.minimize(sg.LinearModel(X, y, loss="squared", l1=l1, l2=l2, intercept=intercept))
    assert result.converged
    assert result.n_passes < 400

    w = result.x[: X.shape[1]]
    is_used = X.sum(axis=0) > 0
    assert not w[~is_used].any()
    category = np.repeat(range(4), [3000, 2500, 2000, 5])
    for k in range(3):
        slide = is_used * (1.0 * (category == k) - (not intercept) * (category == 3))
        moved = w + np.linspace(-0.5, 0.5, 1001)[:, None] * slide
        penalties = (l1 * np.abs(moved) + l2 * moved**2 / 2).sum(axis=1)
        assert penalties[500] - penalties.min() <= 1e-8 * result.fun


@pytest.mark.parametrize("seed", range(12))
def test_columns_that_rounding_cannot_tell_apart_never_pass_for_converged(seed):
    """Their difference carries the signal. The optimum must beat a fit that is given that difference."""
    loss, gap = ["squared", "logistic", "poisson"][seed % 3], 10.0 ** (-9 + seed / 4)
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(1000, 100))
    y = draw_targets(rng, loss, plain[:, 0] / 2 + plain[:, 1] / 2)
    basis = np.eye(101)
    basis[:2, 1] = -1 / gap, 1 / gap
    twins = np.column_stack([plain[:, 0], plain[:, 0] + gap * plain[:, 1], plain[:, 2:]])
    reference = Reference(twins, y, loss, l1=1e-4 * gap)
    rival = reference.value(basis @ sg.minimize(sg.LinearModel(plain, y, loss=loss)).x)
    result = sg.minimize(reference.model(), max_iter=150)
    assert not result.converged or reference.value(result.x) <= (1 + 2e-8) * rival
    assert result.converged or gap < 1e-7


@pytest.mark.parametrize("sizes", [[150, 60, 3], [400, 20, 3], [900, 800, 3]])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_returns_the_shortest_solution(sizes, intercept):
    X, y = table("squared", 4000, sizes, nested=sizes[1] < 100)
    X, Y, weights = (
        sparse.hstack([X[:, :-1], X[:, -1:] / 5000]),
        np.column_stack([y, y**2]),
        np.arange(4000) % 3,
    )
    fit = est.LinearRegression(fit_intercept=intercept).fit(X, Y, weights)
    dense, roots = X.toarray(), np.sqrt(weights)[:, None]
    dense, Y = (roots * (each - intercept * np.average(each, 0, weights)) for each in (dense, Y))
    assert_allclose(fit.coef_, np.linalg.lstsq(dense, Y, 1e-10)[0].T, atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_positive_coefficients_match_nnls(intercept):
    X, y = table("squared", 1500, [320, 8, 3], nested=True)
    dense = X.toarray()
    dense, target = (each - intercept * each.mean(axis=0) for each in (dense, y))
    fit = est.LinearRegression(positive=True, fit_intercept=intercept).fit(X, y)
    assert fit.result_.converged
    assert fit.coef_.min() == 0
    assert np.linalg.norm(fit.predict(X) - y) == pytest.approx(nnls(dense, target)[1], rel=1e-8)


def test_a_rare_level_of_one_class_is_reported():
    X, y = table("logistic", 3000, [250, 20])
    with pytest.warns(sg.ConvergenceWarning, match="separable"):
        result = sg.minimize(sg.LinearModel(X, y, loss="logistic"))
    assert result.status is sg.Status.NO_OPTIMUM
    counts, positives = X[:, :250].sum(axis=0), y @ X[:, :250]
    is_mixed = X[:, :250] @ ((positives > 0) & (positives < counts)) > 0
    assert result.fun == pytest.approx(
        is_mixed.mean() * Reference(X[is_mixed], y[is_mixed], "logistic").optimum()
    )


def stream(X, y, **arguments):
    return sg.LinearModel.from_chunks(lambda: ((X[k::3], y[k::3]) for k in range(3)), **arguments)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("loss", "l2"), [("squared", 0), ("logistic", 1e-5), ("softmax", 1e-4)])
def test_a_stream_eliminates_its_long_category(loss, l2, intercept):
    """It has too many columns for a whole factor, and a diagonal would take hundreds of rounds."""
    X, y = table(loss, 30_000, [7000, 16, 30], nested=True)
    arguments = {"loss": loss, "l2": l2, "intercept": intercept}
    result = sg.minimize(stream(X, y, **arguments))
    whole = sg.LinearModel(X, y, **arguments)
    assert result.converged
    assert result.n_passes < 60
    assert whole.value(result.x) == pytest.approx(sg.minimize(whole, tol=1e-11).fun, rel=1e-8)


def test_levels_that_meet_in_only_one_piece_are_not_eliminated():
    X, y = table("squared", 6000, [1100, 5])
    X = X.tolil()
    X[-1, :1100] = 1
    result = sg.minimize(stream(X.tocsr(), y, loss="squared", l2=1e-6))
    reference = Reference(X, y, "squared", l2=1e-6)
    step = np.linalg.solve(reference.hessian(result.x), reference.gradient(result.x))
    assert result.converged
    assert reference.value(result.x - step) == pytest.approx(result.fun, rel=1e-12)


def test_a_long_category_may_come_dense_on_a_later_pass():
    X, y = table("logistic", 3000, [1100, 5])
    expected = sg.minimize(sg.LinearModel.from_chunks(lambda: [(X, y)], loss="logistic", l2=1e-4))
    forms = chain([X], repeat(X.toarray()))
    result = sg.minimize(sg.LinearModel.from_chunks(lambda: [(next(forms), y)], loss="logistic", l2=1e-4))
    assert np.array_equal(result.x, expected.x)


def test_the_sums_of_a_long_category_travel_between_processes(monkeypatch):
    X, y = table("logistic", 6000, [1100, 5])
    expected = sg.minimize(stream(X, y, loss="logistic", l2=1e-4))
    ask, travel = Inquiry.of, lambda message: pickle.loads(pickle.dumps(message))
    monkeypatch.setattr(Inquiry, "of", lambda inquiry, piece: travel(ask(travel(inquiry), piece)))
    assert np.array_equal(sg.minimize(stream(X, y, loss="logistic", l2=1e-4)).x, expected.x)
