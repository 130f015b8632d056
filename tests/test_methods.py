"""Every method for linear models, by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import SMOOTH_LOSSES, Reference, assert_optimal, small_problem
from scipy import sparse

import sgfast as sg

SMOOTH_METHODS = [
    sg.Newton(),
    sg.ProxNewton(),
    sg.TrustRegion(),
    sg.CubicNewton(),
    sg.SAGA(),
    sg.SVRG(),
    sg.GradientDescent(),
    sg.GradientDescent(nesterov=True),
    sg.GradientDescent(preconditioner="cholesky"),
    *(sg.LBFGS(kind) for kind in ("auto", "cholesky", "diagonal", None)),
    *(sg.NewtonCG(kind) for kind in ("auto", "diagonal", None)),
    sg.NewtonCG(hessian_fraction=0.3),
]
DENSITIES = pytest.mark.parametrize("density", [1.0, 0.4])


def raw(plain, **penalty):
    """Columns in other units, with full ones shifted."""
    is_sparse = sparse.issparse(plain.X)
    X = (plain.A[:, :-1] + 100 * (not is_sparse)) * np.geomspace(1e-5, 1e5, plain.features)
    X = sparse.csr_array(X) if is_sparse else X
    return Reference(
        X, plain.y, plain.loss, sample_weight=plain.sample_weight, offset=plain.offset, **penalty
    )


@DENSITIES
@pytest.mark.parametrize("l2", [0.0, 0.01])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_smooth_problems(loss, l2, density):
    reference = small_problem(loss, rows=150, density=density, extras=True, l2=l2)
    optimum = reference.optimum()
    for method in SMOOTH_METHODS:
        assert_optimal(reference, sg.minimize(reference.model(), method), optimum=optimum)


@DENSITIES
@pytest.mark.parametrize("l2", [0.0, 0.01])
@pytest.mark.parametrize("loss", ["huber", "softmax", "poisson"])
def test_raw_columns(loss, l2, density):
    reference = raw(small_problem(loss, rows=150, density=density, extras=True), l2=l2)
    optimum = reference.optimum()
    for method in SMOOTH_METHODS:
        if getattr(method, "preconditioner", "auto") is not None:
            assert_optimal(reference, sg.minimize(reference.model(), method), optimum=optimum)


@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
@pytest.mark.parametrize("l2", [0.0, 0.01])
@pytest.mark.parametrize(
    "method",
    [sg.LBFGS(None), sg.NewtonCG(None), sg.GradientDescent(1e-15), sg.SAGA(1e-15), sg.SGD(1e-15)],
    ids=repr,
)
def test_standing_still_is_not_convergence(method, l2):
    reference = raw(small_problem("logistic"), l2=l2)
    result = sg.minimize(reference.model(), method, tol=1e-4, max_epochs=200)
    gap = 1 - reference.optimum() / result.fun
    assert gap <= result.gap + 1e-12
    assert gap <= 1e-4 or not result.converged


@DENSITIES
@pytest.mark.parametrize("l2", [0.0, 0.01])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_l1_gives_exact_zeros(loss, l2, density):
    reference = small_problem(loss, rows=150, features=12, density=density, extras=True, l2=l2, l1=0.08)
    optimum = reference.optimum()
    for method in (sg.ProxNewton(), sg.SAGA(), sg.SVRG()):
        result = sg.minimize(reference.model(), method)
        assert_optimal(reference, result, optimum=optimum)
        is_idle = np.abs(reference.gradient(result.x))[: -reference.outputs] < 0.99 * 0.08
        assert is_idle.any()
        assert_array_equal(result.x[: -reference.outputs][is_idle], 0)


@DENSITIES
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l2", [0.01, np.geomspace(0.01, 1, 5)], ids=["uniform", "per feature"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "hinge", "squared_hinge"])
def test_dual_methods(loss, l2, intercept, density):
    reference = small_problem(loss, density=density, extras=True, l2=l2, intercept=intercept)
    optimum = reference.optimum()
    for method in [sg.SDCA()] + [sg.AugmentedLagrangian()] * (loss == "hinge"):
        for tol in (1e-3, 1e-8):
            assert_optimal(reference, sg.minimize(reference.model(), method, tol=tol), tol, optimum)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", [{"l2": 1e-2}, {"l2": 1e-6}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_the_automatic_choice_on_wide_sparse_data(loss, penalty, intercept):
    """With no room for a reference Hessian, the conditions for an optimum are the check."""
    reference = small_problem(loss, rows=200, features=3000, density=0.01, intercept=intercept, **penalty)
    result = sg.minimize(reference.model(), tol=1e-12)
    gradient, lasso = reference.gradient(result.x), reference.lasso[:, 0]
    excess = np.where(result.x == 0, np.abs(gradient) - lasso, np.abs(gradient + lasso * np.sign(result.x)))
    assert result.converged
    assert not isinstance(result.method, sg.Newton)
    assert excess.max() < 1e-6


@pytest.mark.parametrize("step", [None, 2 / 11])
def test_gradient_descent_at_its_worst_rate(step):
    """A condition number of 10 leaves (9 / 11) ** 2 of the gap at every step."""
    problem = sg.LinearModel(np.diag(np.sqrt([2, 20])), [0, 0], loss="squared", intercept=False)
    method = sg.GradientDescent(step, preconditioner=None)
    values = sg.minimize(problem, method, x0=[1, 0.1], tol=0, max_iter=20, record=range(21)).history.value
    assert_allclose(values[1:] / values[:-1], np.full(20, 81 / 121), rtol=1e-9)


def test_gradient_descent_is_the_textbook_update():
    reference, step = small_problem("softmax", l2=0.1, extras=True), sg.schedules.Diminishing(5, 9)
    inverse = np.eye(reference.size) + 0.1
    x = np.zeros(reference.size)
    for k in range(1, 11):
        x -= step(k) * inverse @ reference.gradient(x)
    method = sg.GradientDescent(step, preconditioner=inverse)
    assert_allclose(sg.minimize(reference.model(), method, tol=0, max_iter=10).x, x, atol=1e-13)


def test_nesterov_needs_about_the_root_of_the_condition_number():
    X = np.diag(np.sqrt(20 * np.geomspace(1e-3, 1, 20)))
    problem = sg.LinearModel(X, np.ones(20), loss="squared", l2=1e-6, intercept=False)
    plain, fast = (sg.minimize(problem, sg.GradientDescent(0.99, nesterov)) for nesterov in (False, True))
    assert plain.n_iter > 5000
    assert fast.n_iter < 20 * np.sqrt(1e3)


@DENSITIES
@pytest.mark.parametrize(
    "method", [sg.Newton(), sg.GradientDescent(1.0, preconditioner="cholesky")], ids=repr
)
def test_a_newton_step_solves_a_quadratic(method, density):
    reference = raw(small_problem("squared", density=density, extras=True), l2=0.01)
    result = sg.minimize(reference.model(), method, x0=np.zeros(6), tol=0, max_iter=1)
    assert result.n_iter == 1
    assert reference.value(result.x) == pytest.approx(reference.optimum(), rel=1e-12)


@pytest.mark.parametrize(
    ("method", "loss", "penalty", "need"),
    [
        (sg.Newton(), "hinge", {"l2": 0.1}, "a smooth loss"),
        (sg.LBFGS(), "logistic", {"l1": 0.1}, "l1 = 0"),
        (sg.SGD(momentum=0.5), "logistic", {"l1": 0.1}, "l1 = 0"),
        (sg.SDCA(), "logistic", {"l2": [1, 1, 1, 1, 0]}, "l2 > 0"),
        (sg.SDCA(), "poisson", {"l2": 0.1}, "the squared, logistic"),
        (sg.SAGA(), "hinge", {"l1": 0.1}, "a smooth loss"),
        (sg.AugmentedLagrangian(), "squared", {}, "the hinge loss"),
    ],
    ids=str,
)
def test_a_mismatch_names_a_method_that_works(method, loss, penalty, need):
    problem = small_problem(loss, **penalty).model()
    with pytest.raises(ValueError, match=f"needs {need}") as error:
        sg.minimize(problem, method)
    suggestion = str(error.value).partition("Use ")[2].partition("(")[0]
    assert sg.minimize(problem, getattr(sg, suggestion)()).converged


def test_split():
    coef, intercept = small_problem("softmax", features=2).model().split(np.arange(9))
    assert (coef.tolist(), intercept.tolist()) == ([[0, 3], [1, 4], [2, 5]], [6, 7, 8])
    coef, intercept = small_problem("squared", features=2).model().split([1, 2, 3])
    assert (coef.tolist(), intercept, type(intercept)) == ([1, 2], 3, float)
    assert small_problem("squared", features=2, intercept=False).model().split([1, 2])[1] == 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("seed", range(3))
def test_a_hinge_with_most_rows_far_beyond_the_margin(seed, penalty, intercept):
    """Some columns are so rare that all of their rows may be left out, and then come back."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 12)) * (rng.random((1500, 12)) < np.geomspace(1, 0.004, 12))
    y = np.sign(X @ rng.normal(size=12) + 0.1 * rng.normal(size=1500))
    extras = {"sample_weight": rng.integers(4, size=1500), "offset": 0.1 * rng.normal(size=1500)}
    reference = Reference(X, y, "hinge", intercept=intercept, **extras, **{penalty: 1e-5})
    assert_optimal(reference, sg.minimize(reference.model(), sg.AugmentedLagrangian()))
