"""The user's own functions under the batch methods, and the meaning of `converged` for them."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import aslinearoperator

import sgfast as sg

SECOND_ORDER = [sg.TrustRegion(), sg.CubicNewton()]
UNIT_FREE = [None, sg.Newton(), sg.NewtonCG(), *SECOND_ORDER]
FAST = [*UNIT_FREE, sg.LBFGS()]
BATCH = [*FAST, sg.GradientDescent(nesterov=True)]
START = np.array([-1.2, 1.0])


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda method: type(method).__name__)


def rosenbrock(x):
    return rosen(x), rosen_der(x)


def in_units(fun, units=1.0, factor=1.0, constant=0.0):
    def changed(x):
        value, gradient = fun(x / units)
        return factor * value + constant, factor * gradient / units

    return sg.Function(changed)


def saddle(x):
    """Its minima are at 0, except for a last entry of -1 or 1."""
    return x[:-1] @ x[:-1] + (x[-1] ** 2 - 1) ** 2, np.append(2 * x[:-1], 4 * x[-1] * (x[-1] ** 2 - 1))


@each(BATCH)
@pytest.mark.parametrize(("units", "factor"), [(1, 1), (1, 1e-9), (1, 1e30), (1e-9, 1), (1e9, 1e-9)])
def test_a_minimum_of_zero_is_reached_in_any_common_units(method, units, factor):
    result = sg.minimize(in_units(rosenbrock, units, factor), method, x0=START * units)
    assert result.converged and result.gap <= 1e-8 and not result.gap_is_bound
    np.testing.assert_allclose(result.x, units, rtol=1e-7)


@each(BATCH)
@pytest.mark.parametrize("constant", [-5.0, -24.2, 3.0, 1e6])
def test_a_constant_hides_nothing(method, constant):
    result = sg.minimize(in_units(rosenbrock, constant=constant), method, x0=START)
    assert result.converged
    assert rosen(result.x) <= 1e-8 * min(abs(constant), rosen(START))


@each(UNIT_FREE)
def test_variables_in_units_far_apart(method):
    units = np.array([1e-6, 1e6])
    result = sg.minimize(in_units(rosenbrock, units), method, x0=START * units)
    assert result.converged
    np.testing.assert_allclose(result.x, units, rtol=1e-7)


@each([*FAST, sg.GradientDescent()])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
def test_converged_is_never_claimed_early_on_scaled_correlated_quadratics(method, seed):
    rng = np.random.default_rng(seed)
    size = [3, 12, 300][seed % 3]
    root = rng.standard_normal((size + 5, size)) + 3 * rng.standard_normal((size + 5, 1))
    hessian, units = root.T @ root, 10 ** rng.uniform(-5, 5, size)
    problem = in_units(lambda x: ((x - 1) @ hessian @ (x - 1) / 2 + 1, hessian @ (x - 1)), units)
    result = sg.minimize(problem, method, x0=np.zeros(size), max_iter=600)
    assert result.converged or method not in UNIT_FREE
    assert not result.converged or result.fun - 1 <= 1e-8


@each(BATCH)
@pytest.mark.parametrize("constant", [0.0, -1.0])
def test_steps_back_from_nan(method, constant):
    def barrier(x):
        return (x[0] - np.log(x[0]) + constant, 1 - 1 / x) if x[0] > 0 else (np.nan, None)

    result = sg.minimize(sg.Function(barrier), method, x0=50)
    assert result.converged
    assert result.x == pytest.approx([1], abs=1e-4)


@each(FAST)
def test_a_flat_minimum_at_the_origin(method):
    result = sg.minimize(sg.Function(lambda x: ((x**4).sum(), 4 * x**3)), method, x0=[1, -2])
    assert result.converged and np.abs(result.x).max() < 1e-7


@each(BATCH)
def test_a_start_at_the_minimum_stays(method):
    result = sg.minimize(sg.Function(rosenbrock), method, x0=[1, 1])
    assert result.converged and result.x.tolist() == [1, 1]


@each(FAST)
def test_a_function_in_single_precision(method):
    result = sg.minimize(sg.Function(lambda x: rosenbrock(x.astype(np.float32))), method, x0=START)
    assert result.converged
    np.testing.assert_allclose(result.x, 1, rtol=1e-4)


@each([None, *SECOND_ORDER])
@pytest.mark.parametrize("size", [1, 2, 500])
@pytest.mark.parametrize("rest", [0.0, 1.0], ids=["on it", "on its ridge"])
def test_leaves_a_saddle(method, size, rest):
    result = sg.minimize(sg.Function(saddle), method, x0=np.append(np.full(size - 1, rest), 0))
    assert result.converged and result.fun < 1e-14


@each(SECOND_ORDER)
def test_leaves_a_saddle_in_one_update_without_a_tolerance(method):
    assert sg.minimize(sg.Function(saddle), method, x0=np.zeros(3), tol=0, max_iter=1).fun < 0.9


@each(SECOND_ORDER)
def test_factorises_a_matrix_from_zero(method):
    """Every gradient vanishes at the start, and the minima are not isolated."""
    factor = np.random.default_rng(0).standard_normal((8, 2))
    target = factor @ factor.T

    def misfit(x):
        error = x.reshape(8, 2) @ x.reshape(8, 2).T - target
        return (error**2).sum(), 4 * (error @ x.reshape(8, 2)).ravel()

    result = sg.minimize(sg.Function(misfit), method, x0=np.zeros(16))
    assert result.converged and result.fun < 1e-12


@each(UNIT_FREE)
@pytest.mark.parametrize(
    "second",
    [
        {"hess": rosen_hess},
        {"hess": lambda x: sp.csr_array(rosen_hess(x))},
        {"hess": lambda x: aslinearoperator(rosen_hess(x))},
        {"hessp": rosen_hess_prod},
    ],
    ids=["dense", "sparse", "operator", "products"],
)
def test_second_derivatives_are_used(method, second):
    [(name, function)] = second.items()
    calls = []
    problem = sg.Function(rosenbrock, **{name: lambda *given: calls.append(1) or function(*given)})
    result = sg.minimize(problem, method, x0=np.zeros(12))
    assert result.converged and calls
    np.testing.assert_allclose(result.x, 1, rtol=1e-7)
    np.testing.assert_allclose(problem.hessian(np.arange(12)), rosen_hess(np.arange(12.0)), rtol=1e-14)


def test_differences_give_the_hessian():
    x = np.array([0.3, -2.0, 0.0, 1e-12])
    np.testing.assert_allclose(sg.Function(rosenbrock).hessian(x), rosen_hess(x), rtol=1e-4, atol=0.05)


@each(BATCH)
def test_an_unbounded_function_has_no_optimum(method):
    with pytest.warns(sg.ConvergenceWarning, match="without limit"):
        result = sg.minimize(sg.Function(lambda x: (float(x[0]), 1.0)), method, x0=[0])
    assert result.status is sg.Status.NO_OPTIMUM


@each(UNIT_FREE)
@pytest.mark.parametrize(
    "fun",
    [lambda x: (np.exp(-x), -np.exp(-x)), lambda x: (np.logaddexp(0, -x), -1 / (1 + np.exp(x)))],
    ids=["exponential", "logistic"],
)
def test_a_gradient_that_underflows_is_no_optimum(method, fun):
    with pytest.warns(sg.ConvergenceWarning, match="underflows"):
        result = sg.minimize(sg.Function(fun), method, x0=[0])
    assert result.status is sg.Status.STALLED


@each(BATCH)
def test_a_wrong_gradient_stalls(method):
    with pytest.warns(sg.ConvergenceWarning, match="check_gradient"), np.errstate(all="ignore"):
        result = sg.minimize(sg.Function(lambda x: (x @ x, -2 * x)), method, x0=[1, 1])
    assert result.status is sg.Status.STALLED


@each(BATCH)
@pytest.mark.parametrize("failing_call", [1, 2, 9])
def test_an_exception_reaches_the_caller_unchanged(method, failing_call):
    error, calls = ValueError("mine"), []

    def fragile(x):
        calls.append(1)
        if len(calls) == failing_call:
            raise error
        return rosenbrock(x)

    with pytest.raises(ValueError, match="mine") as raised:
        sg.minimize(sg.Function(fragile), method, x0=START)
    assert raised.value is error


@each(BATCH)
def test_the_function_may_spoil_its_argument_and_reuse_its_result(method):
    buffer, x0 = np.empty(2), START.copy()

    def thrifty(x):
        value, buffer[:] = rosenbrock(x)
        x[:] = np.nan
        return value, buffer

    plain = sg.minimize(sg.Function(rosenbrock), method, x0=START)
    watched = sg.minimize(sg.Function(thrifty), method, x0=x0, record=[1, 7], callback=lambda s: s.fun < 0)
    assert watched.x.tolist() == plain.x.tolist() and x0.tolist() == START.tolist()
    assert pickle.loads(pickle.dumps(watched)).n_passes == plain.n_passes


@pytest.mark.parametrize(
    ("problem", "error", "message"),
    [
        (sg.Function(rosen), TypeError, r"pair \(value, gradient\)"),
        (sg.Function(lambda x: (x, x)), ValueError, "one number"),
        (sg.Function(lambda x: (1.0, np.ones(3))), ValueError, r"shape of x, \(2,\), not \(3,\)"),
        (sg.Function(lambda x: (1.0, 1j * x)), TypeError, "real numbers"),
        (sg.Function(lambda x: (np.nan, x)), ValueError, "starting point"),
        (sg.Function(lambda x: (1.0, x * np.nan)), ValueError, "gradient .* starting point"),
        (sg.Function(rosenbrock, hess=lambda x: np.eye(3)), ValueError, "hess must return"),
        (sg.Function(rosenbrock, hessp=lambda x, v: v[:1]), ValueError, "product must have"),
    ],
)
def test_bad_results_are_named(problem, error, message):
    with pytest.raises(error, match=message):
        sg.minimize(problem, x0=START)


def test_bad_arguments_are_named():
    problem = sg.Function(rosenbrock)
    for x0, message in (None, "x0"), ([], "at least one"), (np.eye(2), "shape"), ([1, np.nan], "entry 1"):
        with pytest.raises(ValueError, match=message):
            sg.minimize(problem, x0=x0)
    for method in sg.SGD(), sg.Adam(), sg.SVRG(), sg.SAGA(), sg.SDCA(), sg.ProxNewton():
        with pytest.raises(ValueError, match="Use LBFGS"):
            sg.minimize(problem, method, x0=START)
    with pytest.raises(ValueError, match="memory"):
        sg.minimize(problem, sg.Newton(), x0=np.zeros(10**6))
    with pytest.raises(TypeError, match="hessp must be callable"):
        sg.Function(rosenbrock, hessp=3)


@pytest.mark.parametrize("size", [2, 200])
@pytest.mark.parametrize(("spread", "factor"), [(0, 1), (6, 1e-9)])
def test_check_gradient_tells_right_from_wrong(size, spread, factor):
    rng = np.random.default_rng(size)
    units = 10 ** rng.uniform(-spread, spread, size)
    x = rng.standard_normal(size) * units
    problem = in_units(rosenbrock, units, factor)
    assert sg.check_gradient(problem, x) < 1e-6
    for point in units, 0 * units:
        assert sg.check_gradient(problem, point) < 1e-5
    for slip in 1.5, 0, -1:
        slips = np.append(np.ones(size - 1), slip)
        assert sg.check_gradient(lambda x, s=slips: (problem.value(x), s * problem.gradient(x)), x) > 1e-3
