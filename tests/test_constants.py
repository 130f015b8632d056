"""Computed constants against plain NumPy, and against the assumptions that they are meant to satisfy."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.datasets import load_svmlight_file

import sgfast as sg
from sgfast import theory
from sgfast.methods.sgd import plan_sgd

SLOPES = {
    "squared": lambda z, y: z - y,
    "logistic": lambda z, y: special.expit(z) - (y > 0),
    "sigmoid_squared": lambda z, y: 2 * (special.expit(z) - (y > 0)) * special.expit(z) * special.expit(-z),
    "huber": lambda z, y: np.clip(z - y, -1, 1),
}


def data(rows=80, features=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features)) * np.geomspace(0.5, 3, features) + 1
    return X, np.sign(X[:, 0] - 1 + rng.standard_normal(rows))


def figures(constants):
    return [constants.smoothness, constants.strong_convexity, constants.noise, constants.noise_growth]


def ridge_figures(X, y, l2):
    A = X.T @ X / len(X)
    H = A + np.diag(np.broadcast_to(l2, len(A)))
    w = np.linalg.solve(H, X.T @ y / len(X))
    at_optimum = (X @ w - y)[:, None] * X + l2 * w
    fourth = (X**2).sum(axis=1) * X.T @ X / len(X)
    growth = np.linalg.eigvalsh(np.linalg.solve(H, np.linalg.solve(H, fourth - A @ A).T))[-1]
    return [*np.linalg.eigvalsh(H)[[-1, 0]], 2 * (at_optimum**2).sum(axis=1).mean(), 2 * growth]


def solver_preconditioner(problem, preconditioner):
    """The matrix P that SGD applies."""
    if not isinstance(preconditioner, str):
        return np.eye(problem.size) if preconditioner is None else preconditioner
    start = np.zeros(problem.size)
    plan = plan_sgd(sg.SGD(1.0, preconditioner=preconditioner), problem, problem._objective(), start)
    return np.array([plan.preconditioner.apply(unit) for unit in np.eye(problem.size)])


def assert_assumptions(X, y, loss, *, l2, intercept, weights=None, preconditioner=None, short_steps=False):
    """At random points near to and far from the optimum, and along the extreme directions of its Hessian."""
    problem = sg.LinearModel(X, y, loss=loss, l2=l2, intercept=intercept, sample_weight=weights)
    constants = theory.constants(problem, 1, preconditioner, short_steps=short_steps)
    assert constants.estimates == (() if problem.loss.is_convex else ("optimal_value",))
    S = np.linalg.cholesky(solver_preconditioner(problem, preconditioner))
    X = X.toarray() if sparse.issparse(X) else X
    Z = (np.column_stack([X, np.ones(len(X))]) if intercept else X) @ S
    scales = np.ones(len(X)) if weights is None else weights / weights.mean()
    squares = (Z**2).sum(axis=1)
    best = sg.minimize(problem, tol=1e-12)
    assert constants.optimal_value == pytest.approx(best.fun, rel=1e-10)

    rng = np.random.default_rng(0)
    extremes = np.linalg.eigh(S.T @ problem.hessian(best.x) @ S)[1].T[[0, -1]]
    slack = 1 + 1e-6
    for direction in (*extremes, *rng.standard_normal((6, problem.size))):
        for distance in (0.01, 1, 100):
            move = distance * direction / np.sqrt(constants.smoothness)
            x = best.x + S @ move
            gradient = S.T @ problem.gradient(x)
            change = gradient - S.T @ problem.gradient(best.x)
            assert np.linalg.norm(change) <= slack * constants.smoothness * np.linalg.norm(move)
            if constants.strong_convexity:
                assert slack * change @ move >= constants.strong_convexity * move @ move

            coef, offset = problem.split(x)
            slopes = scales * SLOPES[loss](X @ coef + offset, y)
            mean = Z.T @ slopes / len(X)
            variance = (slopes**2 * squares).mean() - mean @ mean
            assert variance <= constants.noise + constants.noise_growth * gradient @ gradient


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, sparse.coo_matrix, np.asfortranarray])
@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_has_its_closed_forms(layout, intercept):
    X, y = data()
    problem = sg.LinearModel(layout(X), y, loss="squared", l2=0.1, intercept=intercept)
    design, l2 = (np.column_stack([X, np.ones(80)]), np.array([0.1] * 5 + [0])) if intercept else (X, 0.1)
    L, c, M, growth = ridge_figures(design, y, l2)
    assert_allclose(figures(theory.constants(problem)), [L, c, M, growth], rtol=1e-6)
    assert_allclose(figures(theory.constants(problem, 4)), [L, c, M / 4, growth / 4], rtol=1e-6)
    assert theory.constants(problem).condition_number == pytest.approx(L / c)


def test_logistic_has_its_closed_forms():
    X, y = data()
    problem = sg.LinearModel(X, y, loss="logistic", l2=0.1, intercept=False)
    L, squares = np.linalg.eigvalsh(X.T @ X / 80)[-1] / 4 + 0.1, (X**2).sum(axis=1)
    assert_allclose(figures(theory.constants(problem)), [L, 0.1, squares.mean(), 0])

    w = sg.minimize(problem, tol=1e-14).x
    at_optimum = SLOPES["logistic"](X @ w, y)[:, None] * X + 0.1 * w
    expected = [L, 0.1, 2 * (at_optimum**2).sum(axis=1).mean(), squares.max() / 0.2]
    assert_allclose(figures(theory.constants(problem, short_steps=True)), expected, rtol=1e-5)
    assert theory.constants(sg.LinearModel(X, y, loss="logistic", l2=0.1)).condition_number == np.inf


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("preconditioner", [None, "diagonal", "cholesky", np.eye(6) + 0.3])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_assumptions_hold_with_weights_and_preconditioners(loss, preconditioner, intercept):
    X, y = data(features=6 - intercept)
    options = {"l2": np.geomspace(0.01, 1, 6 - intercept), "weights": np.linspace(0.1, 5, 80)}
    for short_steps in (False, True):
        assert_assumptions(
            X, y, loss, intercept=intercept, preconditioner=preconditioner, short_steps=short_steps, **options
        )


@pytest.mark.parametrize(
    ("name", "loss", "intercept", "preconditioner"),
    [
        ("a9a", "logistic", False, None),
        ("a9a", "squared", True, None),
        ("german.numer", "logistic", True, "diagonal"),
        ("heart_scale", "logistic", False, "cholesky"),
        ("cpusmall", "squared", True, "diagonal"),
        ("australian", "squared", False, None),
    ],
)
def test_the_assumptions_hold_on_real_data(data_folder, name, loss, intercept, preconditioner):
    X, y = load_svmlight_file(data_folder / "libsvm" / name)
    for short_steps in {False, loss == "logistic"}:
        assert_assumptions(
            X, y, loss, l2=1e-3, intercept=intercept, preconditioner=preconditioner, short_steps=short_steps
        )


def test_storage_and_rows_of_weight_zero_change_nothing():
    X, y = data()
    X = X.astype(np.float32)
    expected = figures(theory.constants(sg.LinearModel(X[20:].astype(float), y[20:], loss="squared")))
    problem = sg.LinearModel(X, y, loss="squared", sample_weight=np.arange(80) >= 20)
    assert_allclose(figures(theory.constants(problem)), expected, rtol=1e-9)


def test_the_inverse_hessian_makes_the_condition_number_one():
    problem = sg.LinearModel(*data(), loss="squared", l2=0.1)
    for preconditioner in ("cholesky", np.linalg.inv(problem.hessian(np.zeros(6)))):
        assert_allclose(figures(theory.constants(problem, 1, preconditioner))[:2], 1, rtol=1e-6)


@pytest.mark.parametrize("preconditioner", ["diagonal", "cholesky"])
def test_preconditioned_constants_do_not_depend_on_units(preconditioner):
    X, y = data(features=3)
    raw, standard = (
        figures(theory.constants(sg.LinearModel(columns, y, loss="squared"), 1, preconditioner))
        for columns in (X * [1e4, 1e-9, 1] + [1.6e12, 0, 0], X)
    )
    assert_allclose(raw, standard, rtol=1e-4)


def test_the_smallest_eigenvalue_survives_wild_units():
    X = np.array([[1, 1, 1], [1, -1, 1], [1, 1, -1], [1, -1, -1]]) * [1e9, 1, 1e-9]
    problem = sg.LinearModel(X, [1, 2, 3, 5], loss="squared", intercept=False)
    assert_allclose(figures(theory.constants(problem))[:2], [1e18, 1e-18])


def test_a_repeated_column_is_not_strongly_convex():
    X, y = data()
    X = np.column_stack([X, X[:, 0]])
    assert theory.constants(sg.LinearModel(X, y, loss="squared")).strong_convexity == 0
    assert_assumptions(X, y, "squared", l2=0, intercept=True)

    repeated, plain = (sg.LinearModel(columns, y, loss="squared") for columns in (X, X[:, :-1]))
    L, _, M, growth = figures(theory.constants(plain, 1, "cholesky"))
    assert_allclose(figures(theory.constants(repeated, 1, "cholesky")), [L, 0, M, growth], rtol=1e-3)


@pytest.mark.parametrize("preconditioner", ["diagonal", "cholesky"])
def test_a_column_of_zeros_adds_no_curvature_or_noise(preconditioner):
    X, y = data()
    padded, plain = (
        theory.constants(sg.LinearModel(columns, y, loss="squared"), 1, preconditioner)
        for columns in (np.column_stack([np.zeros(80), X]), X)
    )
    assert_allclose(np.delete(figures(padded), 1), np.delete(figures(plain), 1), rtol=1e-6)


def test_separable_classes_have_the_infimum_zero():
    problem = sg.LinearModel([[-2], [-1], [1], [2]], [0, 0, 1, 1], loss="logistic")
    assert theory.constants(problem).optimal_value == 0


@pytest.mark.parametrize(("rows", "intercept"), [(200, False), (200, True), (4000, True)])
def test_iterative_eigenvalues_agree_with_dense_ones(rows, intercept):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.standard_normal((rows, 1010)) * (rng.random((rows, 1010)) < 0.02))
    y = rng.standard_normal(rows)
    found = figures(theory.constants(sg.LinearModel(X, y, loss="squared", l2=0.01, intercept=intercept)))
    design = np.column_stack([X.toarray(), np.ones((rows, int(intercept)))])
    L, c, M, growth = ridge_figures(design, y, np.array([0.01] * 1010 + [0] * intercept))
    assert_allclose([found[0], found[2]], [L, M], rtol=1e-5)
    assert 0.99 * c <= found[1] <= c * (1 + 1e-9)
    assert growth <= found[3] < 1.01 * growth


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("preconditioner", [None, "diagonal"])
def test_wide_data_needs_no_square_array(loss, preconditioner):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(2000), 20), rng.integers(60_000, size=40_000)
    X = sparse.csr_array((rng.random(40_000), places), shape=(2000, 60_000))
    problem = sg.LinearModel(X, rng.integers(2, size=2000), loss=loss, l2=1e-3)
    tracemalloc.start()
    try:
        assert theory.constants(problem, 1, preconditioner).is_guaranteed
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def ridge_function(X, y, l2):
    def fun(w, rows):
        residuals = X[rows] @ w - y[rows]
        return (residuals @ residuals / len(rows) + l2 * w @ w) / 2, residuals @ X[rows] / len(rows) + l2 * w

    return fun


@pytest.mark.parametrize(("rows", "accuracy"), [(80, 1e-5), (5000, 0.15)])
def test_estimates_for_a_finite_sum_are_near_the_closed_forms(rows, accuracy):
    X, y = data(rows)
    L, c, M, growth = ridge_figures(X, y, 0.1)
    constants = theory.constants(sg.FiniteSum(ridge_function(X, y, 0.1), rows), x0=np.full(5, 10))
    assert constants.estimates == ("smoothness", "strong_convexity", "noise", "noise_growth", "optimal_value")
    assert_allclose(figures(constants)[:2], [L, c], rtol=1e-5)
    assert constants.noise == pytest.approx(M, rel=accuracy)
    assert growth / 100 < constants.noise_growth < growth


def test_estimates_from_a_start_at_the_optimum_see_the_noise_grow():
    X, y = data()
    problem = sg.FiniteSum(ridge_function(X, y, 0.1), 80)
    optimum = sg.minimize(problem, x0=np.zeros(5), tol=1e-13).x
    growth = ridge_figures(X, y, 0.1)[3]
    assert growth / 100 < theory.constants(problem, x0=optimum).noise_growth < growth


def test_estimates_for_an_expectation():
    def fun(x, rng, size):
        errors = x - rng.normal(5, 2, (size, 3))
        return (errors**2).sum() / size, 2 * errors.mean(axis=0)

    constants = theory.constants(sg.Expectation(fun), 4, x0=np.zeros(3))
    assert_allclose([*figures(constants)[:3], constants.optimal_value], [2, 2, 2 * 48 / 4, 12], rtol=0.1)
    assert constants.noise_growth == pytest.approx(0)


@pytest.mark.parametrize("size", [3, 1200])
def test_a_function_has_no_noise(size):
    curvatures = np.append(np.linspace(2, 9, size - 1), 1)
    problem = sg.Function(lambda x: (curvatures @ x**2 / 2 - 7, curvatures * x))
    constants = theory.constants(problem, x0=np.ones(size))
    assert_allclose([*figures(constants), constants.optimal_value], [9, 1, 0, 0, -7], rtol=1e-4)
    assert constants.estimates == ("smoothness", "strong_convexity", "optimal_value")


def test_negative_curvature_on_the_way_rules_out_strong_convexity():
    constants = theory.constants(sg.Function(lambda x: (-np.cos(x[0]), np.sin(x))), x0=[2.5])
    assert_allclose(figures(constants), [1, 0, 0, 0], rtol=1e-5)


def test_a_function_must_be_bounded_below():
    with pytest.raises(ValueError, match="bounded below"):
        theory.constants(sg.Function(lambda x: (x[0], np.ones(1))), x0=[0])


@pytest.mark.parametrize("loss", ["poisson", "softmax", "squared_hinge"])
@pytest.mark.parametrize("preconditioner", [None, "diagonal"])
def test_runs_stay_under_a_bound_from_estimates(loss, preconditioner):
    X, y = data()
    labels = (y > 0) * (1 if loss == "squared_hinge" else 1 + (X[:, 1] > 1))
    problem = sg.LinearModel(X, labels, loss=loss, l2=0.1, intercept=False)
    constants = theory.constants(problem, 1, preconditioner)
    assert constants.estimates == ("smoothness", "strong_convexity", "noise", "noise_growth")
    method = sg.SGD(
        theory.largest_safe_step(constants) / 4, sampling="replacement", preconditioner=preconditioner
    )
    runs = sg.repeat(problem, method, record=[0, 30, 300, 3000])
    bound = theory.fixed_step_gap(constants, method, runs.updates, initial_gap=runs.mean_gap[0])
    assert np.all(runs.mean_gap <= bound)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"loss": "hinge", "l2": 1}, {}, "smooth loss"),
        ({"loss": "squared", "l1": 1}, {}, "l1 = 0"),
        ({"loss": "squared"}, {"batch_size": 0}, "batch_size"),
        ({"loss": "squared"}, {"preconditioner": "sampled"}, "needs a preconditioner of"),
        ({"loss": "squared"}, {"preconditioner": -np.eye(6)}, "positive definite"),
        ({"loss": "squared"}, {"preconditioner": np.eye(2)}, "shape"),
        ({"loss": "squared"}, {"x0": [1]}, "x0"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=message):
        theory.constants(sg.LinearModel(*data(), **model), **options)
