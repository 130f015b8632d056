"""Linear models with the user's loss or a nonconvex one, and the regularised Newton methods on them."""

import ctypes
import threading

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import LowLevelCallable, optimize
from scipy.special import expit

import sgfast as sg
from sgfast.losses import Custom

RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 5)) * [1, 10, 0.1, 1, 1] + 2
Z = (X - 2) @ [1, 0.1, -10, 0, 0.5]
LABELS, COUNTS = 1.0 * (RNG.logistic(Z) > 0), RNG.poisson(5 * np.exp(Z / 3))
EXTRAS = {"l2": 1e-2, "sample_weight": RNG.random(300), "offset": RNG.standard_normal(300) / 5}
SUBSAMPLED = [sg.TrustRegion(hessian_fraction=0.05), sg.CubicNewton(hessian_fraction=0.05)]
REGULARISED = [sg.TrustRegion(), sg.CubicNewton(), *SUBSAMPLED]
EXACT = [
    None,
    sg.LBFGS(),
    sg.Newton(),
    sg.NewtonCG(),
    sg.GradientDescent(),
    sg.SAGA(),
    sg.SVRG(),
    *REGULARISED,
]


def poisson(z, y):
    """Without its constant, so that its minimum is negative."""
    with np.errstate(over="ignore"):
        mean = np.exp(z)
    return mean - y * z, mean - y, mean


@numba.cfunc("float64(float64, float64, CPointer(float64))")
def compiled_poisson(z, y, derivatives):
    mean = np.exp(z)
    derivatives[0], derivatives[1] = mean - y, mean
    return mean - y * z


def sigmoid_squared(z, y):
    p = expit(z)
    rate = p * (1 - p)
    return (p - y) ** 2, 2 * (p - y) * rate, 2 * rate * (rate + (p - y) * (1 - 2 * p))


FORMS = pytest.mark.parametrize("form", [poisson, compiled_poisson], ids=["numpy", "cfunc"])


@FORMS
@pytest.mark.parametrize("method", EXACT, ids=repr)
def test_a_custom_loss_fits_as_the_built_in_one(form, method):
    built_in = sg.LinearModel(X, COUNTS, loss="poisson", **EXTRAS)
    result = sg.minimize(sg.LinearModel(X, COUNTS, loss=Custom(form), **EXTRAS), method)
    assert result.converged and result.fun < 0 and not result.gap_is_bound
    assert built_in.value(result.x) - sg.minimize(built_in, tol=1e-13).fun <= 1e-8 * abs(result.fun)


@FORMS
@pytest.mark.parametrize("method", [None, sg.SAGA()], ids=repr)
def test_a_custom_loss_takes_l1(form, method):
    built_in = sg.LinearModel(X, COUNTS, loss="poisson", l1=0.1)
    best = sg.minimize(built_in, tol=1e-13)
    result = sg.minimize(sg.LinearModel(X, COUNTS, loss=Custom(form), l1=0.1), method)
    assert result.converged and built_in.value(result.x) - best.fun <= 1e-8 * abs(result.fun)
    assert (result.x == 0).tolist() == (best.x == 0).tolist() and (best.x == 0).any()


@FORMS
@pytest.mark.parametrize("method", [sg.SGD(1e-4), sg.SGD(1e-4, 8), sg.AdaGrad(0.01), sg.Adam(0.01)], ids=repr)
def test_stochastic_methods_take_the_same_steps_on_it(form, method):
    ours, theirs = (
        sg.minimize(sg.LinearModel(sp.csr_array(X), COUNTS, loss=loss, **EXTRAS), method, max_epochs=2).x
        for loss in (Custom(form), "poisson")
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_an_exact_fit_with_l1_converges():
    loss = Custom(lambda z, y: ((z - y) ** 2 / 2, z - y, 1))
    result = sg.minimize(sg.LinearModel(X, 3 * X[:, 0], loss=loss, l1=[0, 0, 0, 0, 1]))
    assert result.converged and result.gap <= 1e-8
    np.testing.assert_allclose(result.x, [3, 0, 0, 0, 0, 0], atol=1e-12)


@FORMS
def test_a_custom_loss_fits_wide_sparse_data(form):
    wide = sp.random_array((300, 5000), density=0.004, rng=0)
    built_in = sg.LinearModel(wide, COUNTS, loss="poisson", l2=1e-3)
    result = sg.minimize(sg.LinearModel(wide, COUNTS, loss=Custom(form), l2=1e-3))
    assert result.converged
    assert built_in.value(result.x) - sg.minimize(built_in, tol=1e-12).fun <= 1e-8 * abs(result.fun)


def test_every_compiled_form_is_accepted():
    x = np.full(6, 0.01)
    forms = poisson, compiled_poisson.ctypes, LowLevelCallable(compiled_poisson.ctypes)
    expected, *compiled = (sg.LinearModel(X, COUNTS, loss=Custom(form)).hessian(x) for form in forms)
    np.testing.assert_allclose(compiled, [expected] * 2, rtol=1e-12)


def test_a_numpy_loss_gets_long_blocks_on_the_calling_thread():
    lengths, threads = [], set()

    def squared(z, y):
        lengths.append(len(z))
        threads.add(threading.get_ident())
        return (z - y) ** 2 / 2, z - y, 1

    large = np.random.default_rng(1).standard_normal((20_000, 40))
    problem = sg.LinearModel(large, large.sum(axis=1) + 3, loss=Custom(squared))
    result = sg.minimize(problem, n_threads=2)
    assert result.converged and min(lengths) > 3000 and threads == {threading.get_ident()}
    np.testing.assert_allclose(result.x, [1] * 40 + [3], rtol=1e-7)


def test_a_redescending_loss_ignores_outliers():
    def cauchy(z, y):
        r = z - y
        return np.log1p(r * r), 2 * r / (1 + r * r), 2 * (1 - r * r) / (1 + r * r) ** 2

    y = np.where(np.arange(300) % 5, Z + 1000, -1e6)
    result = sg.minimize(sg.LinearModel(X, y, loss=Custom(cauchy)))
    assert result.converged
    np.testing.assert_allclose(result.x[:5], [1, 0.1, -10, 0, 0.5], atol=1e-3)


def test_faults_of_a_custom_loss_are_named():
    error = KeyError("mine")

    def failing(z, y):
        raise error

    with pytest.raises(KeyError) as raised:
        sg.minimize(sg.LinearModel(X, Z, loss=Custom(failing)))
    assert raised.value is error
    with pytest.raises(TypeError, match="three arrays"):
        sg.minimize(sg.LinearModel(X, Z, loss=Custom(lambda z, y: z - y)))
    with pytest.raises(ValueError, match="value must have one entry a row"):
        sg.minimize(sg.LinearModel(X, Z, loss=Custom(lambda z, y: (z.sum(), z, z))))
    with pytest.raises(TypeError, match=r"double \(double, double, double \*\)"):
        Custom(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs))
    with pytest.raises(TypeError, match="callable"):
        Custom("squared")
    with pytest.raises(ValueError, match="SDCA needs"):
        sg.minimize(sg.LinearModel(X, Z, loss=Custom(poisson), l2=1), sg.SDCA())


def test_sigmoid_squared_has_the_derivatives_of_its_formula():
    x, soft = RNG.standard_normal(6), expit(Z)
    ours, formula = (
        sg.LinearModel(X, soft, loss=loss) for loss in ("sigmoid_squared", Custom(sigmoid_squared))
    )
    assert ours.value(x) == pytest.approx(np.mean((expit(X @ x[:5] + x[5]) - soft) ** 2), rel=1e-13)
    assert sg.check_gradient(ours, x) < 1e-7
    np.testing.assert_allclose(ours.hessian(x), formula.hessian(x), rtol=1e-9)
    assert np.linalg.eigvalsh(ours.hessian(x))[0] < 0


@pytest.mark.parametrize("method", EXACT, ids=repr)
def test_sigmoid_squared_reaches_the_minimum_that_scipy_finds(method):
    problem = sg.LinearModel(X, 2 * LABELS - 1, loss="sigmoid_squared", l2=1e-3)
    best = optimize.minimize(
        problem.value,
        np.zeros(6),
        jac=problem.gradient,
        hess=problem.hessian,
        method="trust-exact",
        tol=1e-10,
    )
    result = sg.minimize(problem, method)
    assert result.converged and result.fun == pytest.approx(best.fun, rel=1e-8)


def test_separable_classes_leave_sigmoid_squared_no_optimum():
    with pytest.warns(sg.ConvergenceWarning, match="separable"):
        result = sg.minimize(sg.LinearModel([[-2], [-1], [1], [2]], [0, 0, 1, 1], loss="sigmoid_squared"))
    assert result.status is sg.Status.NO_OPTIMUM


@pytest.mark.parametrize("method", [None, *REGULARISED], ids=repr)
def test_a_linear_model_leaves_a_saddle(method):
    """Phase retrieval: the targets are squared predictions, so the gradient vanishes at 0."""
    loss = Custom(lambda z, y: ((z * z - y) ** 2, 4 * z * (z * z - y), 12 * z * z - 4 * y))
    result = sg.minimize(sg.LinearModel(X - 2, Z**2, loss=loss, intercept=False), method)
    assert result.converged
    np.testing.assert_allclose(np.abs(result.x), [1, 0.1, 10, 0, 0.5], atol=1e-6)


@pytest.mark.parametrize("method", REGULARISED, ids=repr)
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "softmax", "poisson", "squared_hinge"])
def test_regularised_newton_keeps_the_promise_on_convex_losses(method, loss):
    y = {"logistic": LABELS, "squared_hinge": LABELS, "softmax": COUNTS % 3}.get(loss, COUNTS)
    problem = sg.LinearModel(X * [1e-6, 1, 1, 1e6, 1], y, loss=loss)
    result = sg.minimize(problem, method)
    assert result.converged and result.fun <= sg.minimize(problem, sg.Newton(), tol=1e-12).fun * (1 + 1e-8)
