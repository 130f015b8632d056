"""Nonlinear least squares, against certified values, closed forms and SciPy."""

import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import sgfast as sg

NIST = runpy.run_path(str(Path(__file__).parents[1] / "bench" / "nist_nonlinear.py"))

T = np.linspace(0, 4, 30)
TRUTH = np.array([2, 0.7])


def decay(p):
    return p[0] * np.exp(-p[1] * T)


def decay_jacobian(p):
    return np.column_stack([np.exp(-p[1] * T), -T * decay(p)])


def single_precision_decay(p):
    a, b = p.astype(np.float32)
    return a * np.exp(-b * T.astype(np.float32))


EXACT = decay(TRUTH)
NOISY = EXACT + 0.01 * np.random.default_rng(0).normal(size=T.size)


def noisy_decay(p):
    return decay(p) - NOISY


def gauss_newton(residuals, jacobian, x):
    for _ in range(50):
        x = x - np.linalg.lstsq(jacobian(x), residuals(x))[0]
    return x


BEST = gauss_newton(noisy_decay, decay_jacobian, TRUTH)


def solve(residuals, x0, *, jac=None, bounds=None, **options):
    result = sg.minimize(sg.LeastSquares(residuals, jac=jac, bounds=bounds), x0=x0, **options)
    assert result.converged, result.message
    return result


def fail(residuals, x0, status, match, **options):
    with pytest.warns(sg.ConvergenceWarning, match=match):
        result = sg.minimize(sg.LeastSquares(residuals, **options), x0=x0)
    assert result.status is status
    return result


# Certified values.


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist(data_folder, name, start):
    reference = NIST["load"](data_folder, name)
    x = solve(reference.residuals, reference.starts[start]).x
    assert_allclose(x, reference.parameters, rtol=1e-6)
    deviations = np.sqrt(np.diag(sg.LeastSquares(reference.residuals).covariance(x)))
    # The residuals of Lanczos1 are 1e-13 of its data, so float64 holds only three of their digits.
    assert_allclose(deviations, reference.deviations, rtol=1e-2 if name == "Lanczos1" else 1e-6)


@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist_in_other_units(data_folder, name):
    reference = NIST["load"](data_folder, name)
    scale, *units = 10 ** np.random.default_rng(1).uniform(-12, 12, 1 + len(reference.parameters))
    for start in reference.starts:
        result = solve(lambda p: scale * reference.residuals(p / units), start * units)
        assert_allclose(result.x / units, reference.parameters, rtol=1e-6)


# Starts and units.


@pytest.mark.parametrize("start", [0, 1e-300, 1e-10, -1e-10, 5, 1e30])
@pytest.mark.parametrize("answer", [5, 5e-20, 5e20])
def test_the_size_of_the_start_does_not_matter(start, answer):
    assert_allclose(solve(lambda p: p - answer, start).x, [answer], rtol=1e-14)


@pytest.mark.parametrize("start", [(1, 1), (0, 0), (1, -20), (1, 100), (1e6, 5), (-1, 1)])
@pytest.mark.parametrize("jac", [None, decay_jacobian])
def test_far_starts(start, jac):
    assert_allclose(solve(noisy_decay, start, jac=jac).x, BEST, rtol=1e-9 if jac is None else 1e-12)


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1e100])
def test_units_of_the_residuals(scale):
    assert_allclose(solve(lambda p: scale * (decay(p) - EXACT), [1, 1]).x, TRUTH, rtol=1e-14)


@pytest.mark.parametrize("units", [(1e-12, 1e12), (1e12, 1e-12), (1e-30, 1e-30)])
@pytest.mark.parametrize("start", [0, 1])
def test_units_of_the_parameters(units, start):
    result = solve(lambda p: noisy_decay(p / units), start * np.array(units))
    assert_allclose(result.x / units, BEST, rtol=1e-9)


@pytest.mark.parametrize("origin", [1e6, 1.6e9, 1.6e12, 1e13])
@pytest.mark.parametrize(("height", "width"), [(1, 2), (0.6, 1.3), (1.7, 2.4), (2, 1.1)])
def test_a_parameter_with_a_distant_origin(origin, height, width):
    times = origin + np.arange(-40, 40) / 8
    peak = 3 * np.exp(-((times - origin - 0.25) ** 2))
    start = [height, origin + 1, width]
    result = solve(lambda p: p[0] * np.exp(-(((times - p[1]) / p[2]) ** 2)) - peak, start)
    assert_allclose(result.x - [0, origin, 0], [3, 0.25, 1], rtol=1e-9)


@pytest.mark.parametrize(
    ("residuals", "answer"),
    [
        (lambda p: [1e14 * (p[0] - 1), np.exp(p[1]) - 2], [1, np.log(2)]),
        (lambda p: [1e10 * (p[0] + p[1] - 1), p[0] - p[1]], [0.5, 0.5]),
        (lambda p: [p[0] - 1e6, p[1] - 2e-6, p[0] * p[1] - 2], [1e6, 2e-6]),
    ],
)
def test_very_unequal_residuals(residuals, answer):
    assert_allclose(solve(residuals, [0, 5]).x, answer, rtol=1e-9)


@pytest.mark.parametrize("start", [(1, 1), (0, 0), (0.3, 7.7), (1e-5, 1e4)])
def test_a_line_in_single_precision(start):
    x = T.astype(np.float32)
    result = solve(lambda p: np.float32(p[0]) * x + np.float32(p[1]) - (2 * T + 1), start)
    assert_allclose(result.x, [2, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "jac", "accuracy"),
    [
        (single_precision_decay, None, 1e-6),
        (single_precision_decay, decay_jacobian, 1e-6),
        (lambda p: (1e9 + decay(p)) - 1e9, None, 1e-6),
        (lambda p: decay(p).round(4), None, 1e-4),
    ],
)
def test_coarse_functions(model, jac, accuracy):
    assert_allclose(solve(lambda p: model(p) - NOISY, [1.1, 1.3], jac=jac).x, BEST, rtol=accuracy)
    assert_allclose(solve(lambda p: model(p) - EXACT, [1.1, 1.3], jac=jac).x, TRUTH, rtol=accuracy)


@pytest.mark.parametrize("amplitude", [0, 1e-12, 1e-6])
@pytest.mark.parametrize(
    "model",
    [
        lambda p: p[0] * np.log(p[1] + T),
        lambda p: p[0] * T / (p[1] + T),
        lambda p: p[0] * np.exp(-((T - p[1]) ** 2)),
    ],
)
def test_an_amplitude_that_starts_near_zero(model, amplitude):
    assert_allclose(solve(lambda p: model(p) - model(TRUTH), [amplitude, 1.5]).x, TRUTH, rtol=1e-12)


def test_leaves_a_symmetric_start():
    result = solve(lambda p: decay(p[:2]) + decay(p[2:]) - EXACT - np.exp(-3 * T), [1, 1, 1, 1])
    assert_allclose(sorted(result.x), [0.7, 1, 2, 3], rtol=1e-11)


def test_leaves_a_start_where_every_slope_vanishes():
    assert_allclose(solve(lambda p: p[0] * (1 - np.exp(-p[1] * T)) - (2 - EXACT), [0, 0]).x, TRUTH)
    assert_allclose(solve(lambda p: p**2 - 9, 0).x, [3])


# Roots and singular Jacobians.


def test_a_start_at_a_root_stays():
    result = solve(lambda p: decay(p) - EXACT, TRUTH)
    assert_array_equal(result.x, TRUTH)
    assert result.fun == result.gap == 0


def test_a_parameter_whose_answer_is_zero():
    assert_allclose(solve(lambda p: decay(p) + p[2] - EXACT, [1, 1, 1]).x, [*TRUTH, 0], atol=1e-14)


def powell_singular(p):
    return [p[0] + 10 * p[1], 5**0.5 * (p[2] - p[3]), (p[1] - 2 * p[2]) ** 2, 10**0.5 * (p[0] - p[3]) ** 2]


@pytest.mark.parametrize(("residuals", "start"), [(np.square, 3), (powell_singular, [3, -1, 0, 1])])
def test_multiple_roots(residuals, start):
    assert_allclose(solve(residuals, start).x, 0, atol=1e-9)


def freudenstein_roth(p):
    return [p[0] - 13 + ((5 - p[1]) * p[1] - 2) * p[1], p[0] - 29 + ((p[1] + 1) * p[1] - 14) * p[1]]


def jennrich_sampson(p):
    i = np.arange(1, 11)
    return 2 + 2 * i - np.exp(i * p[0]) - np.exp(i * p[1])


def brown_dennis(p):
    t = np.arange(1, 21) / 5
    return (p[0] + t * p[1] - np.exp(t)) ** 2 + (p[2] + p[3] * np.sin(t) - np.cos(t)) ** 2


@pytest.mark.parametrize(
    ("residuals", "start", "sum_of_squares"),
    [
        (lambda p: p**2 + 1, 3, 1),
        (freudenstein_roth, [0.5, -2], 48.98425),
        (jennrich_sampson, [0.3, 0.4], 124.3622),
        (brown_dennis, [25, 5, -5, -1], 85822.20),
    ],
)
def test_minima_with_large_residuals(residuals, start, sum_of_squares):
    assert 2 * solve(residuals, start).fun == pytest.approx(sum_of_squares, rel=1e-6)


@pytest.mark.parametrize(
    "residuals", [lambda p: p @ p - 1, lambda p: [p[0] + p[1] - 1, p[1] * p[2] - 4]], ids=["one", "two"]
)
def test_fewer_residuals_than_parameters(residuals):
    assert_allclose(residuals(solve(residuals, [1, 2, 3]).x), 0, atol=1e-14)


@pytest.mark.parametrize(("y", "answer"), [(EXACT, TRUTH), (NOISY, BEST)])
def test_an_unused_parameter(y, answer):
    result = fail(lambda p: decay(p) - y, [1, 1, 7], sg.Status.RANK_DEFICIENT, r"do not vary with x\[2\]")
    assert_allclose(result.x, [*answer, 7], rtol=1e-9)


@pytest.mark.parametrize("combine", [np.add, np.multiply, lambda a, b: a * np.exp(b)])
@pytest.mark.parametrize(("y", "answer"), [(EXACT, TRUTH), (NOISY, BEST)])
def test_redundant_parameters(combine, y, answer):
    def reduced(p):
        return [combine(p[0], p[2]), p[1]]

    result = fail(lambda p: decay(reduced(p)) - y, [1, 1, 0.5], sg.Status.RANK_DEFICIENT, "stand in")
    assert_allclose(reduced(result.x), answer, rtol=1e-8)


@pytest.mark.parametrize("jac", [None, decay_jacobian])
def test_a_plateau_is_no_success(jac):
    fail(noisy_decay, [1, 1e5], sg.Status.RANK_DEFICIENT, r"x\[1\]", jac=jac)


def test_a_parameter_that_runs_away_is_no_success():
    fail(lambda p: 1 + np.exp(-p), 1, sg.Status.RANK_DEFICIENT, r"x\[0\]")


def test_a_jump_is_no_success():
    assert_allclose(fail(lambda p: p + 5 * (p < 1), 3, sg.Status.STALLED, "no step").x, [1])


@pytest.mark.parametrize("factor", [-1, 0, T])
def test_a_wrong_jacobian_is_named(factor):
    def jac(p):
        matrix = decay_jacobian(p)
        matrix[:, 1] *= factor
        return matrix

    fail(noisy_decay, [1, 1], sg.Status.STALLED, r"jac contradicts the residuals for x\[1\]", jac=jac)


# Bounds and domains.


@pytest.mark.parametrize("start", [0, 1e-10, 10])
@pytest.mark.parametrize("bounds", [(0, 10), ([0], [None]), (None, 10), scipy.optimize.Bounds(0, 10)])
def test_a_start_on_a_bound(start, bounds):
    assert_allclose(solve(lambda p: p - 5, start, bounds=bounds).x, [5], rtol=1e-15)


@pytest.mark.parametrize("seed", range(30))
def test_bounded_linear_problems(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 25)
    matrix = rng.normal(size=(size + rng.integers(20), size)) + 3 * (seed % 2)
    y, lower, upper = 3 * rng.normal(size=len(matrix)), -rng.random(size) * (seed % 3), rng.random(size)

    def residuals(p):
        assert np.all((lower <= p) & (p <= upper))
        return matrix @ p - y

    expected = scipy.optimize.lsq_linear(matrix, y, (lower, upper), "bvls", tol=1e-14)
    x = solve(residuals, np.zeros(size), bounds=(lower, upper)).x
    assert_allclose(x, expected.x, atol=1e-8)
    assert_array_equal((x == upper).astype(int) - (x == lower), expected.active_mask)


@pytest.mark.parametrize("bounds", [([0, 0.9], None), ([-5, 0.9], [5, 0.9]), ([0, 0.9], [5, 0.9 + 1e-12])])
def test_an_active_bound_leaves_the_rest_free(bounds):
    shape = np.exp(-0.9 * T)
    x = solve(noisy_decay, [1, 0.9], bounds=bounds).x
    assert_allclose(x, [shape @ NOISY / (shape @ shape), 0.9], rtol=1e-10)


def test_every_parameter_fixed():
    assert_array_equal(solve(noisy_decay, [1, 1], bounds=(1, 1)).x, [1, 1])


@pytest.mark.parametrize(
    ("residuals", "start", "answer"),
    [
        (lambda p: np.log(p) - 1, 50, np.e),
        (lambda p: np.sqrt(p) - 1e-4, 100, 1e-8),
        (lambda p: np.sqrt(p) - 2, 0, 4),
        (lambda p: np.sqrt(1 - p) - 2, 1, -3),
        (lambda p: 1 / p - 100 if p[0] > 0 else np.inf, 1, 0.01),
    ],
)
def test_steps_back_into_the_domain(residuals, start, answer):
    assert_allclose(solve(residuals, start).x, [answer], rtol=1e-13)


def test_a_jacobian_that_is_infinite_at_the_start():
    assert_allclose(solve(lambda p: np.sqrt(p) - 2, 0, jac=lambda p: 0.5 / np.sqrt(p)).x, [4])


# The covariance.


@pytest.mark.parametrize("is_exact", [False, True])
def test_covariance_of_a_line(is_exact):
    x = np.arange(-2.0, 3)
    y = 2 * x + 0.1 * np.array([1, -2, 0, 2, -1])
    jac = (lambda p: np.column_stack([x, np.ones(5)])) if is_exact else None
    problem = sg.LeastSquares(lambda p: p[0] * x + p[1] - y, jac=jac)
    covariance = problem.covariance(sg.minimize(problem, x0=[1, 1]).x)
    assert_allclose(covariance, np.diag([1 / 300, 1 / 150]), atol=1e-11)


def test_covariance_leaves_out_a_fixed_parameter():
    problem = sg.LeastSquares(lambda p: noisy_decay(p) + p[2], bounds=([None, None, 0], [None, None, 0]))
    jacobian, expected = decay_jacobian(BEST), np.zeros((3, 3))
    expected[:2, :2] = np.linalg.inv(jacobian.T @ jacobian) * np.sum(noisy_decay(BEST) ** 2) / (T.size - 2)
    assert_allclose(problem.covariance([*BEST, 0]), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("residuals", "match"),
    [
        (lambda p: p - 1, "more residuals than parameters"),
        (lambda p: p[0] * T - NOISY, r"do not determine x\[1\]"),
        (lambda p: p[0] * p[1] * T - NOISY, "do not determine"),
    ],
)
def test_no_covariance(residuals, match):
    with pytest.raises(ValueError, match=match):
        sg.LeastSquares(residuals).covariance([2, 3])


# The driver and the other methods.


def test_the_undamped_step_is_gauss_newton():
    start = np.array([1.5, 0.6])
    problem = sg.LeastSquares(noisy_decay, jac=decay_jacobian)
    result = sg.minimize(problem, sg.LevenbergMarquardt(radius=np.inf), x0=start, max_iter=1)
    assert result.status is sg.Status.LIMIT
    assert_allclose(
        result.x, start - np.linalg.lstsq(decay_jacobian(start), noisy_decay(start))[0], rtol=1e-13
    )


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-10])
def test_a_tolerance_is_met_with_less_work(tol):
    def residuals(p):
        return noisy_decay(p) + np.sin(3 * T)

    loose, full = solve(residuals, [1, 1], tol=tol), solve(residuals, [1, 1])
    assert loose.fun - full.fun <= tol * loose.fun
    assert loose.n_passes < full.n_passes


def test_limits_and_watching():
    problem, seen = sg.LeastSquares(noisy_decay), []
    plain = sg.minimize(problem, x0=[1, 1])
    watched = sg.minimize(problem, x0=[1, 1], record=[0, 2], callback=lambda state: seen.append(state.fun))
    assert_array_equal(watched.x, plain.x)
    assert_array_equal(seen, plain.history.value[1:])
    assert_array_equal(watched.history.value, plain.history.value[[0, 2]])
    assert plain.history.gradient_norm[0] == pytest.approx(np.linalg.norm(problem.gradient([1, 1])))
    assert sg.minimize(problem, x0=[1, 1], callback=lambda state: True).status is sg.Status.STOPPED
    endless = sg.minimize(problem, x0=[1, 1], tol=0, max_iter=40)
    assert (endless.status, endless.n_iter) == (sg.Status.LIMIT, 40)
    assert pickle.loads(pickle.dumps(plain)).method == sg.LevenbergMarquardt()


def test_many_residuals_on_several_threads():
    t = np.linspace(0, 4, 300_001)
    y = 2 * np.exp(-0.7 * t) + np.random.default_rng(0).normal(size=t.size)

    def residuals(p):
        return p[0] * np.exp(-p[1] * t) - y

    def jacobian(p):
        return np.exp(-p[1] * t)[:, None] * np.column_stack([np.ones_like(t), -p[0] * t])

    for jac in None, jacobian:
        x = solve(residuals, [1, 1], jac=jac, n_threads=3).x
        assert_allclose(np.linalg.lstsq(jacobian(x), residuals(x))[0], 0, atol=1e-10)


def test_python_threads_share_a_problem():
    problem, starts = sg.LeastSquares(noisy_decay), [[1, 1], [0, 0], [5, 3], [1, -2]]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x0: sg.minimize(problem, x0=x0).x, starts))
    assert_array_equal(together, [sg.minimize(problem, x0=x0).x for x0 in starts])


@pytest.mark.parametrize("name", ["LBFGS", "Newton", "NewtonCG", "TrustRegion", "CubicNewton"])
@pytest.mark.parametrize("jac", [None, decay_jacobian])
def test_general_methods(name, jac):
    method = getattr(sg, name)()
    result = sg.minimize(sg.LeastSquares(noisy_decay, jac=jac), method, x0=[1, 1])
    assert result.converged
    assert_allclose(result.x, BEST, rtol=1e-5)
    with pytest.raises(ValueError, match=r"bounds\. Use LevenbergMarquardt"):
        sg.minimize(sg.LeastSquares(noisy_decay, bounds=(0, 9)), method, x0=[1, 1])


def test_mismatched_methods():
    with pytest.raises(ValueError, match="Use LevenbergMarquardt"):
        sg.minimize(sg.LeastSquares(noisy_decay), sg.SDCA(), x0=[1, 1])
    with pytest.raises(ValueError, match="needs a LeastSquares problem"):
        sg.minimize(sg.LinearModel(T[:, None], NOISY, loss="squared"), sg.LevenbergMarquardt())


# What users' functions do.


@pytest.mark.parametrize(
    "convert", [list, lambda r: r[:, None], lambda r: r[::-1], lambda r: r.astype(">f8"), np.longdouble]
)
def test_forms_of_residuals(convert):
    assert_allclose(solve(lambda p: convert(noisy_decay(p)), [1, 1]).x, BEST, rtol=1e-9)


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, np.asfortranarray, scipy.sparse.csr_array, np.float32]
)
def test_forms_of_jacobians(convert):
    assert_allclose(solve(noisy_decay, [1, 1], jac=lambda p: convert(decay_jacobian(p))).x, BEST, rtol=1e-8)


def test_a_function_may_reuse_its_output_and_overwrite_its_input():
    buffer, start = np.empty(T.size), np.ones(2)

    def residuals(p):
        buffer[:] = noisy_decay(p)
        p[:] = np.nan
        return buffer

    assert_array_equal(solve(residuals, start).x, solve(noisy_decay, [1, 1]).x)
    assert_array_equal(start, [1, 1])


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
@pytest.mark.parametrize("fatal_call", [1, 2, 9])
@pytest.mark.parametrize("has_jac", [False, True])
def test_an_exception_reaches_the_caller(error, fatal_call, has_jac):
    calls = []

    def failing(function):
        def call(p):
            calls.append(p)
            if len(calls) == fatal_call:
                raise error
            return function(p)

        return call

    with pytest.raises(type(error)) as caught:
        solve(failing(noisy_decay), [1, 1], jac=failing(decay_jacobian) if has_jac else None)
    assert caught.value is error


@pytest.mark.parametrize(
    ("change", "error", "match"),
    [
        ({"residuals": T}, TypeError, "residuals must be callable"),
        ({"residuals": lambda p: None}, TypeError, "not None"),
        ({"residuals": lambda p: []}, ValueError, r"shape \(0,\)"),
        ({"residuals": lambda p: decay(p)[:, None] - NOISY}, ValueError, r"shape \(30, 30\)"),
        ({"residuals": lambda p: p * 1j}, TypeError, "real numbers"),
        ({"residuals": lambda p: np.ones(3 + (p[0] != 1))}, ValueError, "3 values at first, but now 4"),
        ({"residuals": lambda p: [1, np.nan]}, ValueError, "at x0 .* residual 1 is NaN"),
        ({"residuals": lambda p: 1e200 * p}, ValueError, "at x0 must be finite and within"),
        ({"residuals": lambda p: 1e-200 * p}, ValueError, "too small"),
        ({"jac": "2-point"}, TypeError, "jac must be callable"),
        ({"jac": lambda p: decay_jacobian(p).T}, ValueError, r"shape \(30, 2\).* not \(2, 30\)"),
        ({"bounds": 3}, ValueError, r"\(lower, upper\)"),
        ({"bounds": (2, 0)}, ValueError, "at most its upper bound"),
        ({"bounds": (np.nan, 2)}, ValueError, "entry 0 is NaN"),
        ({"bounds": ([0, 0], [2, 2, 2])}, ValueError, "2 lower bounds but 3"),
        ({"bounds": ([0, 0, 0], 2)}, ValueError, "for 3 parameters, but x0 has 2"),
        ({"bounds": ([0, 2], 3)}, ValueError, "x0 must be within the bounds, but entry 1"),
        ({"x0": None}, ValueError, "x0"),
        ({"x0": [1, np.nan]}, ValueError, "entry 1 is NaN"),
        ({"x0": np.ones(5001)}, ValueError, "limit of 5,000 parameters"),
    ],
)
def test_bad_input(change, error, match):
    with pytest.raises(error, match=match):
        solve(**{"residuals": noisy_decay, "x0": [1, 1]} | change)


@pytest.mark.parametrize("radius", [0, -1, np.nan])
def test_bad_radius(radius):
    with pytest.raises(ValueError, match="radius"):
        sg.LevenbergMarquardt(radius)
