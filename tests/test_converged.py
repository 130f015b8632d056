"""On raw data of every kind, the defaults converge, and `converged` means that the gap is within `tol`."""

import numpy as np
import pytest
from reference import LOSSES, SMOOTH_LOSSES, Reference, assert_optimal, draw_targets, small_problem
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

import sgfast as sg

PENALTIES = ["none", "l2", "l1", "elastic net", "l2 per feature", "l1 per feature"]


def raw_problem(loss, penalty, seed):
    """Correlated columns, scaled by 1e-6 to 1e6 and shifted, in a random storage."""
    rng = np.random.default_rng([LOSSES.index(loss), PENALTIES.index(penalty), seed])
    is_wide = penalty != "none" and rng.random() < 0.3
    rows = rng.integers(15, 30) if is_wide else rng.integers(200, 600)
    features = rng.integers(30, 50) if is_wide else rng.integers(1, 12)
    Z = rng.normal(size=(rows, features)) + rng.choice([0, 1, 5]) * rng.normal(size=(rows, 1))
    is_full = rng.random(features) < 0.5
    Z *= is_full | (rng.random(Z.shape) < 0.4)
    signal = Z @ rng.normal(size=features)
    y = draw_targets(rng, loss, signal / signal.std())

    scales = 10 ** rng.uniform(-6, 6, features)
    shifts = is_full * rng.choice([-1, 0, 1], features) * 10 ** rng.uniform(0, 4, features)
    X = ((Z + shifts) * scales).astype(rng.choice(["float64", "float32"]))
    if rng.random() < 0.5:
        X = sparse.csr_array(X)
        X.indices, X.indptr = (a.astype(["int32", "int64"][seed % 2]) for a in (X.indices, X.indptr))

    l2, l1 = 10 ** rng.uniform(-5, 0), 10 ** rng.uniform(-4, -1)
    if "per feature" in penalty:
        shares = rng.uniform(0.1, 10, features) * (is_wide | (rng.random(features) < 0.8))
        l2, l1 = l2 * shares * scales**2, l1 * shares * scales
    weights = rng.lognormal(0, 1.5, rows) * (np.arange(rows) % 10 != 9)
    offset = rng.normal(0, 0.5, (rows, 3) if loss == "softmax" else rows)
    return Reference(
        X,
        y,
        loss,
        l2=l2 if penalty.startswith(("l2", "elastic")) else 0.0,
        l1=l1 if penalty.startswith(("l1", "elastic")) else 0.0,
        intercept=rng.random() < 0.8,
        sample_weight=weights if rng.random() < 0.5 else None,
        offset=offset if rng.random() < 0.3 else None,
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_defaults_keep_their_promise(loss, penalty, seed):
    reference = raw_problem(loss, penalty, seed)
    optimum = reference.optimum()
    assert_optimal(reference, sg.minimize(reference.model()), optimum=optimum)
    for tol in (1e-2, 1e-5):
        assert_optimal(reference, sg.minimize(reference.model(), tol=tol), tol, optimum)


def test_a_nearly_hard_margin():
    """Its optimum is 3e-11, and every Newton step is cut short by a row at the margin."""
    reference = raw_problem("squared_hinge", "l2", 102)
    assert_optimal(reference, sg.minimize(reference.model()))


@pytest.mark.parametrize(("rows", "features"), [(8000, 60), (12_000, 200)])
def test_a_lasso_that_runs_to_its_limit_gains_every_digit(rows, features):
    reference = small_problem("squared", rows=rows, features=features, l1=1e-4)
    x = sg.minimize(reference.model(), tol=0, max_iter=40).x
    assert np.abs(reference.gradient(x)[:-1] + 1e-4 * np.sign(x[:-1]))[x[:-1] != 0].max() < 1e-12


def word_counts(loss, seed, rows=80, features=4000):
    """Far too wide for a factor, with a few common columns and many rare ones, in three kinds of unit."""
    rng = np.random.default_rng([LOSSES.index(loss), seed])
    X = rng.poisson(8 / np.arange(1, features + 1), (rows, features)).astype(float)
    signal = X @ rng.normal(size=features)
    if seed % 3 == 1:
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    elif seed % 3 == 2:
        X *= 10 ** rng.uniform(-2, 2, features)
    return X, draw_targets(rng, loss, signal / signal.std()), rng


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", LOSSES)
def test_wide_data_with_l2(loss, seed):
    X, y, rng = word_counts(loss, seed)
    options = {"l2": 10 ** rng.uniform(-7, 0), "intercept": rng.random() < 0.7}
    # The optimum lies in the span of the rows.
    optimum = Reference(np.linalg.qr(X.T, "r").T, y, loss, **options).optimum()
    reference = Reference(sparse.csr_array(X), y, loss, **options)
    for tol in (1e-3, 1e-8):
        assert_optimal(reference, sg.minimize(reference.model(), tol=tol, max_epochs=50_000), tol, optimum)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_wide_data_with_l1(loss, seed):
    X, y, rng = word_counts(loss, seed, rows=40)
    reference = Reference(sparse.csr_array(X), y, loss, l1=10 ** rng.uniform(-4, -2))
    result = sg.minimize(reference.model())
    # Any column that could lower the value pulls at least as hard as the penalty.
    pulls = np.abs(reference.gradient(result.x)).reshape(-1, reference.outputs)[:-1].max(axis=1)
    optimum = Reference(
        np.unique(X[:, pulls > 0.9 * reference.l1], axis=1), y, loss, l1=reference.l1
    ).optimum()
    assert_optimal(reference, result, optimum=optimum)
    assert_optimal(reference, sg.minimize(reference.model(), tol=1e-3), 1e-3, optimum)


@pytest.mark.parametrize("density", [1.0, 0.1])
@pytest.mark.parametrize(("classes", "seed"), [(3, 0), (4, 1), (5, 2), (6, 3), (9, 5)])
def test_many_classes_with_l1(classes, seed, density):
    """Too many coefficients for one matrix, so that coordinate descent works on the columns."""
    rng = np.random.default_rng(seed)
    X = (rng.random((400, 150)) + rng.random((400, 1))) * (rng.random((400, 150)) < density)
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(150, classes))
    y = (scores / scores.std() + rng.gumbel(size=scores.shape) / 3).argmax(axis=1)
    reference = Reference(X, y, "softmax", l1=1e-3, l2=1e-4 * (seed == 2), intercept=seed % 2 == 0)
    x = sg.minimize(reference.model(), tol=1e-14).x
    assert_balanced(reference, x)
    for tol in (1e-3, 1e-8):
        assert_optimal(reference, sg.minimize(reference.model(), tol=tol), tol, reference.value(x))


@pytest.mark.parametrize("seed", range(2, 8))
def test_l1_can_leave_a_class_without_any_coefficient(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 200)) + 3 * rng.normal(size=(600, 1))
    X -= X.mean(axis=0)
    scores = X @ (rng.normal(size=(200, 6)) * [1, 1, 1, 1, 0, 0])
    y = (3 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:2] = 4, 5
    reference = Reference(X, y, "softmax", l1=0.01 * (1 + seed % 4), intercept=seed > 5)
    result = sg.minimize(reference.model(), tol=1e-12)
    assert result.converged
    assert_balanced(reference, result.x)


def assert_balanced(reference, x):
    """The optimality conditions under l1, which vouch for a point."""
    l1 = np.repeat(reference.l1 * np.ones(reference.features), reference.outputs)
    slopes, coef = reference.gradient(x)[: len(l1)], x[: len(l1)]
    pulls = np.where(coef == 0, np.maximum(np.abs(slopes) - l1, 0), slopes + l1 * np.sign(coef))
    assert np.abs(pulls / l1).max() < 1e-3


def tall_sparse_problem(loss, seed, rows=3000, features=550):
    """Columns that are independent, but for a few twins whose small differences carry signal."""
    rng = np.random.default_rng([LOSSES.index(loss), seed])
    Z = rng.random((rows, features)) * (rng.random((rows, features)) < 0.03)
    signal = Z @ rng.normal(size=features)
    for twin in range(seed % 3):
        difference = Z[:, 2 * twin] * rng.normal(size=rows)
        Z[:, 2 * twin + 1] = Z[:, 2 * twin] + 10 ** rng.uniform(-3, -1) * difference
        signal += 3 * difference
    scales = 10 ** rng.uniform(-3, 3, features)
    return Reference(
        sparse.csr_array(Z * scales),
        draw_targets(rng, loss, (signal - signal.mean()) / signal.std()),
        loss,
        l1=10 ** rng.uniform(-6, -4) * scales,
        intercept=seed % 2 == 0,
        sample_weight=rng.uniform(0.5, 2, rows) if seed % 4 > 1 else None,
    )


@pytest.mark.parametrize(
    ("loss", "seed"),
    [(loss, seed) for loss in SMOOTH_LOSSES if loss != "softmax" for seed in range(3)]
    + [("squared", seed) for seed in (5, 14, 17, 29, 38, 83)],
)
def test_tall_sparse_data_with_l1(loss, seed):
    reference = tall_sparse_problem(loss, seed)
    x = sg.minimize(reference.model(), tol=1e-14).x
    assert_balanced(reference, x)
    for tol in (1e-3, 1e-4, 1e-8):
        assert_optimal(reference, sg.minimize(reference.model(), tol=tol), tol, reference.value(x))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_one_hot_tables_with_raw_columns(loss, seed):
    rng = np.random.default_rng([LOSSES.index(loss), seed])
    levels = [np.eye(count)[(count * rng.random(2000) ** 3).astype(int)] for count in (4, 70, 12)]
    Z = np.hstack([*levels, rng.normal(size=(2000, 2))])
    y = draw_targets(rng, loss, Z @ rng.normal(size=88) / 2)
    Z[:, -2:] = Z[:, -2:] * [1e3, 5] + [0, 2000]
    reference = Reference(sparse.csr_array(Z) if seed % 2 else Z, y, loss, l2=10 ** rng.uniform(-9, -3))
    optimum = reference.optimum()
    for method in (None, sg.LBFGS()):
        for tol in (1e-3, 1e-8):
            assert_optimal(reference, sg.minimize(reference.model(), method, tol=tol), tol, optimum)


def test_dual_ascent_settles_an_intercept_that_common_words_can_mimic(data_folder):
    counts, y = load_svmlight_file(data_folder / "text" / "imdb-counts.svm.gz")
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    model = sg.LinearModel(X, y, loss="logistic", l2=1 / len(y))
    result = sg.minimize(model, sg.SDCA(), max_epochs=40)
    assert result.converged
    assert result.fun == pytest.approx(sg.minimize(model, sg.NewtonCG()).fun, rel=2e-8)


@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
@pytest.mark.parametrize("weight", [1e-29, 1e-11])
@pytest.mark.parametrize("nudge", [1e-14, 6e-17])
def test_a_decrement_that_cancels_to_zero_is_no_proof(weight, nudge):
    X = [[0.27152226, 0], [0.27152226 + nudge, 0.54304452]]
    model = sg.LinearModel(X, [1, 1], loss="logistic", l2=1e-280, sample_weight=[1, weight])
    assert not sg.minimize(model).converged
