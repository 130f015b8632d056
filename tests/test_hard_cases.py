"""Small inputs on which solvers are known to go wrong, at default settings."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, SMOOTH_LOSSES, Reference, assert_optimal, draw_targets, levels, small_problem
from scipy import sparse

import sgfast as sg

SAMPLING_METHODS = "SGD", "AdaGrad", "RMSProp", "Adam"
STORAGES = pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array], ids=["dense", "csr"])


def column(*values, repeats=1):
    return np.repeat(np.array(values, float), repeats)[:, None]


def fit(X, y, method=None, seed=0, **arguments):
    result = sg.minimize(sg.LinearModel(X, y, **arguments), method, seed=seed)
    assert result.converged
    return result.x


def check(X, y, loss, **arguments):
    reference = Reference(X, y, loss, **arguments)
    result = sg.minimize(reference.model())
    assert_optimal(reference, result)
    return result


def assert_no_optimum(problem, cause, method=None):
    with pytest.warns(sg.ConvergenceWarning, match=cause):
        result = sg.minimize(problem, method)
    assert result.status is sg.Status.NO_OPTIMUM
    assert np.isfinite(result.x).all()


# Units


@STORAGES
def test_poisson_with_a_large_column(stored):
    x = fit(stored(column(0, 3000, repeats=20)), np.repeat([10, 400], 20), loss="poisson")
    assert_allclose(x, [math.log(40) / 3000, math.log(10)], rtol=1e-6)


@STORAGES
def test_logistic_with_a_small_column(stored):
    y = np.repeat([1, 0, 1, 0], [25, 75, 75, 25])
    x = fit(stored(column(0, 1e-4, repeats=100)), y, loss="logistic")
    assert_allclose(x, [2e4 * math.log(3), -math.log(3)], rtol=1e-5)


@STORAGES
def test_logistic_with_rare_positives(stored):
    x = fit(stored(column(0, 0, 1, 1)), [1, 0, 1, 0], loss="logistic", sample_weight=[10, 1e6, 40, 1e6])
    assert_allclose(x, [math.log(4), math.log(1e-5)], rtol=1e-5)


@STORAGES
@pytest.mark.parametrize("loss", ["huber", "squared"])
def test_timestamps(loss, stored):
    k = np.arange(50)
    assert fit(stored(1.6e12 + 1000 * k[:, None]), 3 * k + 1, loss=loss)[0] == pytest.approx(0.003, rel=1e-6)


@STORAGES
def test_default_sgd_on_a_raw_column(stored):
    x = np.linspace(0, 1000, 200)
    result = sg.minimize(sg.LinearModel(stored(x[:, None]), 2 * x + 3, loss="squared"), sg.SGD())
    assert_allclose(result.x, [2, 3], rtol=1e-3)


@pytest.mark.parametrize("method", [sg.SAGA(), sg.SVRG(), None], ids=repr)
def test_elastic_net_on_three_rows_with_every_seed(method):
    for seed in range(36):
        x = fit(column(-1, 0, 1), [-1, 0, 1], method, seed, loss="squared", l1=0.15, l2=0.35)
        assert x[0] == pytest.approx(31 / 61, rel=2e-4)


@STORAGES
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_one_huge_entry(loss, stored):
    X = np.zeros((6, 2))
    X[0, 0] = 1e100
    x = fit(stored(X), [2, 1, 1.5, 0.5, 1, 1], loss=loss)
    assert_allclose(x * [1e100, 1, 1], [math.log(2), 0, 0] if loss == "poisson" else [1, 0, 1], atol=1e-4)


@STORAGES
@pytest.mark.parametrize(("entry", "complaint"), [(1e-200, "column 1 of X is too small"), (1e200, "row 2")])
def test_one_entry_whose_square_is_out_of_range(entry, complaint, stored):
    X = np.zeros((4, 2))
    X[2, 1] = entry
    with pytest.raises(ValueError, match=complaint):
        sg.LinearModel(stored(X), [0, 1, 0, 1], loss="logistic")


@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1e12, 1e100])
@pytest.mark.parametrize("loss", ["squared", "poisson", "tweedie", "gamma"])
def test_units_of_the_target(loss, scale):
    plain = small_problem(loss)
    scaled = Reference(plain.X, plain.y * scale, loss)
    x = sg.minimize(scaled.model()).x
    x = x / scale if loss == "squared" else x - np.append(np.zeros(5), math.log(scale))
    assert plain.value(x) == pytest.approx(plain.optimum(), rel=1e-8)


@pytest.mark.parametrize("scale", [1e-100, 1e-30, 1e30, 1e100])
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.01}, {"l1": 0.01}], ids=str)
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "hinge"])
def test_units_of_every_column(loss, penalty, scale):
    plain = small_problem(loss, **penalty)
    x = fit(plain.X * scale, plain.y, loss=loss, l2=plain.l2 * scale**2, l1=plain.l1 * scale)
    x[: -plain.outputs] *= scale
    assert plain.value(x) == pytest.approx(plain.optimum(), rel=1e-8)


# Awkward columns and rows


@STORAGES
@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-9}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_redundant_columns(loss, penalty, stored):
    plain = small_problem(loss, rows=120, features=2)
    one_hot = np.eye(4)[np.arange(120) % 4]
    X = np.column_stack([plain.X, plain.X[:, 0], np.zeros(120), np.full(120, 0.1), one_hot])
    check(stored(X), plain.y, loss, **penalty)


def test_an_unpenalised_hinge_on_redundant_columns_in_any_order():
    """Its last smooth problems are so flat that rounding can raise their lower bounds."""
    plain = small_problem("hinge", rows=120, features=2)
    one_hot = np.eye(4)[np.arange(120) % 4]
    X = np.column_stack([plain.X, plain.X[:, 0], np.zeros(120), np.full(120, 0.1), one_hot])
    reference = Reference(X, plain.y, "hinge")
    optimum = reference.optimum()
    for seed in range(200):
        rows = np.random.default_rng(seed).permutation(120)
        result = sg.minimize(sg.LinearModel(X[rows], plain.y[rows], loss="hinge"))
        assert_optimal(reference, result, optimum=optimum)


@STORAGES
@pytest.mark.parametrize("outlier", [1e6, -1e6, 1e12, -1e12])
@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-3}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_an_outlier_in_a_column(loss, penalty, outlier, stored):
    """It holds all of its column's curvature, and so can hide what the other rows have to gain."""
    plain = small_problem(loss, rows=200, features=3)
    X = plain.X.copy()
    X[5, 0] = outlier
    reference = Reference(stored(X), plain.y, loss, **penalty)
    # Where the outlier ends up fitted perfectly, the other rows alone decide the answer.
    others = Reference(np.delete(X, 5, 0), np.delete(plain.y, 5), loss, **penalty)
    with np.errstate(over="ignore", invalid="ignore"):
        rival = reference.value(sg.minimize(others.model()).x)
    result = sg.minimize(reference.model())
    assert result.converged
    assert reference.value(result.x) <= np.fmin(rival, reference.optimum()) * (1 + 1e-8)


@pytest.mark.parametrize("outlier", [1e6, 1e12])
@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-3}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "tweedie", "gamma"])
def test_an_outlier_in_the_target(loss, penalty, outlier):
    plain = small_problem(loss, rows=200, features=3)
    check(plain.X, np.append(outlier, plain.y[1:]), loss, **penalty)


@STORAGES
@pytest.mark.parametrize(("low", "degree"), [(0, 8), (5, 5)])
@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-6}, {"l1": 1e-5}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_polynomial_features(loss, penalty, low, degree, stored):
    rng = np.random.default_rng(0)
    t = rng.uniform(low, 10, 400)
    check(stored(t[:, None] ** np.arange(1, degree + 1)), draw_targets(rng, loss, np.sin(t)), loss, **penalty)


@STORAGES
@pytest.mark.parametrize("kind", ["rare columns", "rare differences", "heavy tails", "heavy weights"])
@pytest.mark.parametrize("loss", ["huber", "logistic", "softmax", "poisson", "gamma", "squared_hinge"])
def test_what_a_sample_of_rows_would_miss(loss, kind, stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 24))
    signal, weights = X[:, :8].sum(axis=1) / 3, None
    if kind.startswith("rare"):
        X[:, 16:] *= np.arange(6000)[:, None] // 12 == np.arange(8)
        X[:, 16:] += X[:, :8] * 100 * (kind == "rare differences")
    elif kind == "heavy tails":
        X[:, 8:] = rng.standard_cauchy((6000, 16))
    else:
        weights = rng.lognormal(0, 4, 6000)
    reference = Reference(stored(X), draw_targets(rng, loss, signal), loss, l2=1e-8, sample_weight=weights)
    optimum = reference.optimum()
    for method in (None, sg.LBFGS("sampled")):
        for tol in (1e-4, 1e-8):
            assert_optimal(reference, sg.minimize(reference.model(), method, tol=tol), tol, optimum)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma"])
@pytest.mark.parametrize("shape", [(40, 3), (4, 3), (10, 30)], ids=str)
def test_an_exact_fit_has_converged(loss, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    z = X @ rng.normal(size=shape[1]) / 3 + 1
    x = fit(X, z if loss in ("squared", "huber") else np.exp(z), loss=loss)
    assert_allclose(X @ x[:-1] + x[-1], z, atol=1e-12)


def test_very_negative_scores():
    problem = sg.LinearModel([[0.0]], [2], loss="softmax")
    x = [0, 0, 0, -900, -901, -902]
    assert_allclose(problem.gradient(x)[3:] + np.eye(3)[2], [0.6652, 0.2447, 0.0900], atol=5e-5)
    assert problem.value(x) == pytest.approx(2 + math.log(1 + math.exp(-1) + math.exp(-2)))


@pytest.mark.parametrize("start", [-200, -30, 30, 200])
@pytest.mark.parametrize("penalty", [{}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_start_far_away(loss, penalty, start):
    reference = small_problem(loss, features=2, **penalty)
    x0 = start * np.cos(np.arange(reference.size)) / 2
    assert_optimal(reference, sg.minimize(reference.model(), x0=x0))


@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
@pytest.mark.parametrize("intercept", [-1e20, -1e40])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "hinge", "squared_hinge"])
def test_a_start_so_far_away_that_its_rounding_hides_the_data(loss, intercept):
    reference = small_problem(loss, l2=0.1)
    result = sg.minimize(reference.model(), x0=np.append(np.zeros(reference.size - 1), intercept))
    assert not result.converged or result.fun == pytest.approx(reference.optimum(), rel=1e-8)


def test_a_squared_hinge_whose_optimum_has_a_row_on_the_kink():
    check(column(2, 0, 1, 0, 0), [-1, -1, -1, -1, 1], "squared_hinge")


# No optimum


@STORAGES
@pytest.mark.parametrize("method", [None, sg.Newton(), sg.LBFGS(), sg.NewtonCG(), sg.SGD()], ids=repr)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_separable_classes(unit, method, stored):
    problem = sg.LinearModel(stored(unit * column(-2, -1, 1, 2)), [0, 0, 1, 1], loss="logistic")
    assert_no_optimum(problem, "separable", method)


@STORAGES
@pytest.mark.parametrize("rows", [60, 6000])
@pytest.mark.parametrize("penalty", [{}, {"l2": [1, 1, 0]}, {"l1": [0.01, 0.01, 0]}], ids=str)
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson", "tweedie"])
def test_a_level_with_only_one_outcome(loss, penalty, rows, stored):
    plain = small_problem(loss, rows=rows, features=2)
    level = np.isin(np.arange(rows), np.flatnonzero(plain.y == 0)[:3])
    problem = Reference(stored(np.column_stack([plain.X, level])), plain.y, loss, **penalty).model()
    assert_no_optimum(problem, "separable")


def test_classes_that_touch_but_do_not_overlap():
    assert_no_optimum(
        sg.LinearModel(column(1, 2, 3, 3, 4, 5), [0, 0, 0, 1, 1, 1], loss="logistic"), "separable"
    )


@pytest.mark.parametrize("overlap", [1e-1, 1e-3, 1e-6])
def test_classes_that_barely_overlap(overlap):
    check(column(-2, -1, overlap, -overlap, 1, 2), [0, 0, 0, 1, 1, 1], "logistic")


@pytest.mark.parametrize("penalty", [{"l2": 1e-4}, {"l2": 1e-14}, {"l1": 1e-4}, {"l1": 1e-12}], ids=str)
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_any_penalty_gives_separable_classes_an_optimum(loss, penalty):
    check(column(-2, -1, 1, 3), [0, 0, 1, 1], loss, **penalty)


@pytest.mark.parametrize("penalty", [{}, {"l2": 1}, {"l1": 1}], ids=str)
@pytest.mark.parametrize(("loss", "target"), [("logistic", 0), ("logistic", 1), ("poisson", 0)])
def test_one_outcome_only(loss, target, penalty):
    assert_no_optimum(sg.LinearModel(column(1, 2, 3), [target] * 3, loss=loss, **penalty), "every target")


def test_an_exact_fit_but_for_zeros_that_are_separable():
    X = [[0, 1, 0], [0, 0, 1], [0, 2, -2], [1, 0, 0], [1, -1, 1]]
    reference = Reference(X, [0.8, 0, 1.1, 0, 0], "tweedie", sample_weight=[1, 3, 1, 2, 2])
    assert_no_optimum(reference.model(), "separable")


@pytest.mark.parametrize("has_exposure", [False, True])
def test_counts_with_a_coefficient_for_each_row(has_exposure):
    rng = np.random.default_rng(0)
    X = levels(rng, rows=300, categories=5, width=600)
    offset = rng.normal(size=300) if has_exposure else None
    problem = sg.LinearModel(X, rng.poisson(1, 300), loss="poisson", offset=offset)
    assert_no_optimum(problem, "zeros are separable")


@pytest.mark.parametrize("seed", range(6))
def test_levels_that_some_class_never_has_leave_usable_coefficients(seed):
    rng = np.random.default_rng(seed)
    X = levels(rng, rows=700, categories=3, width=40)
    y = (X @ rng.normal(size=(120, 4)) + rng.logistic(size=(700, 4))).argmax(axis=1)
    with pytest.warns(sg.ConvergenceWarning, match="separable"):
        result = sg.minimize(sg.LinearModel(X, y, loss="softmax"))
    assert np.abs(result.x).max() < 1e6
    assert Reference(X, y, "softmax").value(result.x) == pytest.approx(result.fun, rel=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_groups_of_classes_that_are_separable(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    y = 2 * (X[:, 0] + rng.normal(size=200) > 0) + (X[:, 1] > 0)
    assert_no_optimum(sg.LinearModel(X, y, loss="softmax"), "separable")


def test_a_class_without_rows():
    assert_no_optimum(sg.LinearModel(column(1, 2, 3, 4), [0, 2, 0, 2], loss="softmax", l2=1), "no rows")


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_hinges_do_reach_zero_on_separable_classes(loss):
    X, y = column(-2, -1, 1, 2), [-1, -1, 1, 1]
    assert Reference(X, y, loss).value(fit(X, y, loss=loss)) < 1e-14


# Weights, offsets and penalties


@STORAGES
@pytest.mark.parametrize(
    "name",
    [
        *SAMPLING_METHODS,
        *("SVRG", "SAGA", "SDCA", "GradientDescent", "LBFGS"),
        *("Newton", "NewtonCG", "ProxNewton", "TrustRegion", "CubicNewton"),
    ],
)
def test_large_weights_by_every_method(name, stored):
    X, weights = stored(column(0, 0, 1, 1)), [100, 300, 300, 100]
    problem = sg.LinearModel(X, [1, 0, 1, 0], loss="logistic", l2=1 / 800, sample_weight=weights)
    result = sg.minimize(problem, getattr(sg, name)())
    assert_allclose(result.x, [2.140544, -1.070272], atol=1e-2 if name in SAMPLING_METHODS else 1e-3)


@pytest.mark.parametrize("method", [None, sg.SGD(), sg.SGD(step=0.05), sg.SAGA(), sg.SDCA()], ids=repr)
def test_rows_of_weight_zero_are_as_if_deleted(method):
    plain = small_problem("logistic")
    X, y = np.vstack([plain.X, np.full((9, 5), 1e9)]), np.append(plain.y, np.ones(9))
    padded = sg.LinearModel(X, y, loss="logistic", l2=0.01, sample_weight=np.arange(69) < 60)
    deleted = sg.LinearModel(plain.X, plain.y, loss="logistic", l2=0.01)
    for seed in range(10):
        results = [sg.minimize(problem, method, seed=seed) for problem in (padded, deleted)]
        assert_allclose(results[0].x, results[1].x, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
@pytest.mark.parametrize("loss", LOSSES)
def test_integer_weights_are_as_if_repeated(loss, unit):
    plain, counts = small_problem(loss), np.arange(60) % 4
    weighted = Reference(plain.X, plain.y, loss, l2=0.01, sample_weight=counts * unit)
    repeated = Reference(plain.X.repeat(counts, 0), plain.y.repeat(counts), loss, l2=0.01)
    assert_optimal(repeated, sg.minimize(weighted.model()))


def test_exposures_as_an_offset():
    x = fit(np.zeros((2, 1)), [2, 9], loss="poisson", offset=np.log([1, 10]))
    assert_allclose(x, 0, atol=1e-8)


@pytest.mark.parametrize("shift", [-500, 500])
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "softmax"])
def test_the_intercept_absorbs_a_large_offset(loss, shift):
    plain = small_problem(loss, l2=0.01)
    x = sg.minimize(Reference(plain.X, plain.y, loss, l2=0.01, offset=np.full(60, shift)).model()).x
    x[-1] += shift
    assert plain.value(x) == pytest.approx(plain.optimum(), rel=1e-8)


@pytest.mark.parametrize("huge", [1e3, 1e100])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_l1_on_one_feature_only(loss, huge):
    reference = small_problem(loss, features=2, l1=[0, huge])
    result = sg.minimize(reference.model())
    assert_array_equal(result.x.reshape(3, -1)[1], 0)
    assert_optimal(reference, result, optimum=Reference(reference.X[:, :1], reference.y, loss).optimum())


@STORAGES
@pytest.mark.parametrize("method", [None, sg.SDCA(), sg.SAGA()], ids=repr)
def test_the_intercept_is_not_penalised(method, stored):
    x = fit(stored(np.zeros((100, 3))), np.arange(100) < 90, method, loss="logistic", l2=1e4)
    assert_allclose(x, [0, 0, 0, math.log(9)], atol=1e-3)


# Storage


@STORAGES
@pytest.mark.parametrize("method", [None, sg.SAGA(), sg.SVRG(), sg.SDCA()], ids=repr)
def test_a_large_intercept(method, stored):
    plain = small_problem("squared", density=0.3)
    reference = Reference(stored(plain.X.toarray()), plain.y - 1e4, "squared", l2=0.01)
    assert_optimal(reference, sg.minimize(reference.model(), method))


def test_unsorted_and_repeated_indices_in_read_only_arrays():
    arrays = np.array([1.0, 4, 3]), np.array([2, 0, 2], np.int32), np.array([0, 3], np.int32)
    X = sparse.csr_array(arrays, shape=(1, 3))
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    problem = sg.LinearModel(X, [-1], loss="squared", intercept=False)
    assert_array_equal(problem.gradient(np.zeros(3)), [4, 0, 4])
    assert (X.data.tolist(), X.indices.tolist(), X.indptr.tolist()) == ([1, 4, 3], [2, 0, 2], [0, 3])


@STORAGES
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_float32_column_that_barely_varies(loss, stored):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(5000, 1))
    check(stored((100 + 1e-4 * noise).astype(np.float32)), draw_targets(rng, loss, noise[:, 0]), loss)
