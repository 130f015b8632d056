"""Finite sums and expectations that the user computes."""

import math

import numpy as np
import pytest

import sgfast as sg

RNG = np.random.default_rng(0)
X = RNG.standard_normal((400, 4))
Y = X @ [1, -2, 0.5, 3] + RNG.standard_normal(400)
ZERO = np.zeros(4)


def least_squares(X, y, seen=None):
    def fun(x, rows):
        if seen is not None:
            seen.append(rows)
        residuals = X[rows] @ x - y[rows]
        return residuals @ residuals / (2 * len(rows)), X[rows].T @ residuals / len(rows)

    return fun


def relative_gap(x, X=X, y=Y):
    best = np.linalg.lstsq(X, y)[0]
    return np.sum((X @ x - y) ** 2) / np.sum((X @ best - y) ** 2) - 1


def noisy_bowl(x, rng, size):
    offsets = x - 3 - rng.standard_normal((size, len(x)))
    return (offsets**2).sum() / (2 * size), offsets.mean(axis=0)


@pytest.mark.parametrize(
    "method",
    [
        None,
        sg.Newton(),
        sg.GradientDescent(),
        sg.NewtonCG(hessian_fraction=0.1),
        sg.TrustRegion(hessian_fraction=0.05),
        sg.CubicNewton(hessian_fraction=0.05),
        sg.SVRG(),
        sg.SVRG(batch_size=8),
        sg.SVRG(preconditioner="cholesky", batch_size=8),
    ],
    ids=repr,
)
def test_a_finite_sum_converges(method):
    result = sg.minimize(sg.FiniteSum(least_squares(X, Y), 400), method, x0=ZERO)
    assert result.converged and relative_gap(result.x) <= 1e-8


@pytest.mark.parametrize("method", [sg.TrustRegion, sg.CubicNewton])
def test_a_subsampled_hessian_sees_a_fresh_share_of_the_rows(method):
    batches = set()

    def product(x, v, rows):
        batches.add(tuple(rows))
        return X[rows].T @ (X[rows] @ v) / len(rows)

    problem = sg.FiniteSum(least_squares(X, Y), 400, hessp=product)
    result = sg.minimize(problem, method(hessian_fraction=0.05), x0=ZERO, tol=0, max_iter=5)
    assert sorted(map(len, batches)) == [20] * 5 + [400]  # The last measures the gap.
    assert result.n_passes < 12


def test_a_long_sum_is_evaluated_in_chunks():
    targets = np.arange(300_001.0)
    problem = sg.FiniteSum(least_squares(np.ones((len(targets), 1)), targets), len(targets))
    assert problem.value([0]) == pytest.approx(np.mean(targets**2) / 2, rel=1e-13)
    assert problem.gradient([0]) == pytest.approx([-150_000], rel=1e-13)


def test_sgd_equals_a_replay_of_its_batches():
    seen = []
    problem = sg.FiniteSum(least_squares(X, Y, seen), 400)
    result = sg.minimize(problem, sg.SGD(0.05, batch_size=10), x0=ZERO, max_epochs=2)
    batches = [rows for rows in seen if len(rows) == 10]
    x = ZERO
    for rows in batches:
        x = x - 0.05 * least_squares(X, Y)(x, rows)[1]
    np.testing.assert_allclose(result.x, x, rtol=1e-12)
    assert sorted(np.concatenate(batches[:40])) == list(range(400)) and result.n_iter == 80


def test_svrg_equals_a_replay_of_its_batches():
    seen, fun = [], least_squares(X, Y)
    problem = sg.FiniteSum(least_squares(X, Y, seen), 400)
    result = sg.minimize(problem, sg.SVRG(0.05, batch_size=10), x0=ZERO, tol=0, max_iter=100)
    x = anchor = ZERO
    for k, rows in enumerate([rows for rows in seen if len(rows) == 10][::2]):
        anchor = x if k % 40 == 0 else anchor
        x = x - 0.05 * (fun(x, rows)[1] - fun(anchor, rows)[1] + fun(anchor, np.arange(400))[1])
    np.testing.assert_allclose(result.x, x, rtol=1e-12)


@pytest.mark.parametrize("preconditioner", ["cholesky", "matrix"])
def test_svrg_takes_a_dense_preconditioner_on_a_linear_model(preconditioner):
    skewed = X @ (np.eye(4) + 30)
    inverse = np.linalg.inv(skewed.T @ skewed / 400)
    method = sg.SVRG(preconditioner=inverse if preconditioner == "matrix" else preconditioner)
    result = sg.minimize(sg.LinearModel(skewed, Y, loss="squared", intercept=False), method, max_epochs=100)
    assert result.converged and relative_gap(result.x, skewed) <= 1e-8


@pytest.mark.parametrize("method", [sg.SGD(), sg.SGD(batch_size=16, momentum=0.9)], ids=repr)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e6, 1), (1e-6, 1e-6), (1, 1e8)])
def test_the_derived_step_suits_any_units(method, x_unit, y_unit):
    problem = sg.FiniteSum(least_squares(X * x_unit, Y * y_unit), 400)
    result = sg.minimize(problem, method, x0=ZERO, max_epochs=8)
    assert relative_gap(result.x * x_unit / y_unit) < 5e-3
    assert result.gap >= relative_gap(result.x * x_unit / y_unit)


@pytest.mark.parametrize("method", [sg.SGD(), sg.SVRG(batch_size=4)], ids=repr)
def test_the_derived_step_survives_a_curvature_that_grows(method):
    design = np.column_stack([np.ones(400), X / 2])
    counts = np.random.default_rng(1).poisson(np.exp(design @ [4, 1, -1, 0.5, 0]))

    def poisson(x, rows):
        z = design[rows] @ x
        with np.errstate(all="ignore"):
            return np.mean(np.exp(z) - counts[rows] * z), (np.exp(z) - counts[rows]) @ design[rows] / len(z)

    result = sg.minimize(sg.FiniteSum(poisson, 400), method, x0=np.zeros(5), max_epochs=60)
    best = sg.minimize(sg.LinearModel(design, counts, loss="poisson", intercept=False))
    np.testing.assert_allclose(result.x, best.x, atol=0.01)


def test_too_long_a_step_diverges():
    with pytest.warns(sg.ConvergenceWarning), np.errstate(all="ignore"):
        result = sg.minimize(sg.FiniteSum(least_squares(X, Y), 400), sg.SGD(10.0), x0=ZERO)
    assert result.status is sg.Status.DIVERGED and np.isfinite(result.x).all()


@pytest.mark.parametrize(
    "method", [None, sg.SGD(), sg.AdaGrad(0.5), sg.RMSProp(0.01), sg.Adam(0.01)], ids=repr
)
def test_an_expectation_is_minimised_and_has_no_gap(method):
    result = sg.minimize(sg.Expectation(noisy_bowl), method, x0=[0, 0], max_iter=2000)
    np.testing.assert_allclose(result.x, 3, atol=0.1)
    assert result.fun == pytest.approx(1, abs=0.1)
    assert result.status is sg.Status.LIMIT and math.isnan(result.gap) and math.isnan(result.n_passes)


def test_an_expectation_draws_from_the_seed_whoever_watches():
    rng, x = np.random.default_rng(7), np.zeros(2)
    for k in range(1, 51):
        x = x - noisy_bowl(x, rng, 3)[1] / k
    method = sg.SGD(sg.schedules.Diminishing(1.0), batch_size=3)
    result = sg.minimize(sg.Expectation(noisy_bowl), method, x0=[0, 0], max_iter=50, seed=7, record=[0, 9])
    np.testing.assert_allclose(result.x, x, rtol=1e-13)
    assert result.history.value[0] == pytest.approx(10, rel=0.05)


def test_an_expectation_refuses_what_it_lacks():
    problem = sg.Expectation(noisy_bowl)
    for arguments, message in ({"max_epochs": 1}, "no epochs"), ({"tol": 1e-3}, "no gap"):
        with pytest.raises(ValueError, match=message):
            sg.minimize(problem, x0=[0], **arguments)
    for method in sg.LBFGS(), sg.SVRG(), sg.TrustRegion():
        with pytest.raises(ValueError, match="Use SGD"):
            sg.minimize(problem, method, x0=[0])
    assert sg.check_gradient(problem, [0.5, 1]) < 1e-8
