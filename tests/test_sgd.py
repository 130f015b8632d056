"""Stochastic gradient against a NumPy replay of the same rows, and against its exact expected gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, Reference, small_problem
from scipy import sparse, stats

import sgfast as sg
from sgfast._native import core
from sgfast.schedules import Constant, Cosine, Diminishing, Geometric, Polynomial, StepDecay


def replay(reference, method, updates, seed=0, inverse=None):
    """The textbook method. `inverse` is the preconditioner."""

    def at(schedule, k):
        return schedule(np.array([k]))[0] if callable(schedule) else schedule

    sampler = core.Sampler(reference.rows, method.sampling == "replacement", seed)
    x, velocity, total = np.zeros((3, reference.size))
    for k in range(1, updates + 1):
        step, rows = (
            at(method.step, k),
            sampler.draw(min(int(np.ceil(at(method.batch_size, k))), reference.rows)),
        )
        gradient = reference.gradient(x + method.nesterov * method.momentum * velocity, rows)
        velocity = method.momentum * velocity - step * (gradient if inverse is None else inverse @ gradient)
        x = x + velocity
        x -= np.clip(x, *np.outer([-step, step], reference.lasso.repeat(reference.outputs)))
        total += x
    return total / updates if method.average is True else x


def assert_replays(reference, method, updates=150, inverse=None, **arguments):
    result = sg.minimize(reference.model(), method, max_iter=updates, seed=7, **arguments)
    assert result.n_iter == updates
    assert_allclose(result.x, replay(reference, method, updates, 7, inverse), rtol=1e-9, atol=1e-11)


VARIANTS = {
    "plain": sg.SGD(0.03),
    "replacement": sg.SGD(0.03, sampling="replacement"),
    "schedule": sg.SGD(Diminishing(1, 30)),
    "own schedule": sg.SGD(lambda k: 0.03 * (k % 3)),
    "average": sg.SGD(0.03, average=True),
    "batch": sg.SGD(0.05, batch_size=7),
    "averaged batch": sg.SGD(Diminishing(2, 30), batch_size=16, average=True),
    "growing batch": sg.SGD(0.05, batch_size=Geometric(1.01, 1.04)),
    "momentum": sg.SGD(0.005, momentum=0.8),
    "nesterov": sg.SGD(0.02, batch_size=4, momentum=0.8, nesterov=True, average=True),
}


@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize("l2", [0.0, 0.1, np.linspace(0, 0.5, 5)], ids=["none", "uniform", "per feature"])
@pytest.mark.parametrize("loss", ["squared", "softmax"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_is_the_textbook_update(variant, loss, l2, density):
    assert_replays(small_problem(loss, density=density, l2=l2, extras=True), VARIANTS[variant])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("variant", ["plain", "batch", "momentum"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(loss, variant, intercept):
    assert_replays(small_problem(loss, density=0.5, l2=0.1, intercept=intercept), VARIANTS[variant])


@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize("variant", ["plain", "batch", "average"])
def test_l1_is_a_proximal_step(variant, density):
    assert_replays(small_problem("softmax", density=density, l2=0.1, l1=0.02), VARIANTS[variant])


@pytest.mark.parametrize("variant", ["own schedule", "average", "averaged batch"])
@pytest.mark.parametrize("l2", [0.0, 0.1])
@pytest.mark.parametrize("l1", [0.03, np.linspace(0, 0.1, 40)], ids=["uniform", "per feature"])
def test_l1_that_is_put_off_until_a_feature_is_read(l1, l2, variant):
    reference = small_problem("squared", density=0.1, features=40, l2=l2, l1=l1)
    assert_replays(reference, VARIANTS[variant], updates=2100, record=[50, 1500])


@pytest.mark.parametrize("l1", [0.0, 0.01])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("decay", [0.5, 1.0, 1.5])
def test_the_lazy_scale_survives_reaching_zero(decay, average, l1):
    """Each update multiplies the weights by 1 - decay, and 0.5 ** 1200 underflows."""
    reference = small_problem("logistic", density=0.2, features=30, l2=decay * 10, l1=l1)
    assert_replays(reference, sg.SGD(0.1, average=average), updates=1200)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("decay", [1e-3, 0.2, 1.0, 1.5])
def test_features_that_decay_at_their_own_rates(decay, average):
    reference = small_problem("logistic", density=0.2, features=30, l2=np.linspace(0, decay * 10, 30))
    assert_replays(reference, sg.SGD(0.1, average=average), updates=1200)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_sparse_column_that_every_row_stores_is_centred(batch_size):
    plain = small_problem("squared", density=0.4)
    X = np.column_stack([plain.X.toarray(), 50 + np.cos(np.arange(plain.rows))])
    reference = Reference(sparse.csr_array(X), plain.y, "squared", l2=0.3)
    centring = np.eye(reference.size)
    centring[-1, -2] = -X[:, -1].mean()
    hessian = centring.T @ reference.hessian(np.zeros(reference.size)) @ centring
    method = sg.SGD(0.02, batch_size, average=True, preconditioner="diagonal")
    assert_replays(reference, method, inverse=centring / hessian.diagonal() @ centring.T)


@pytest.mark.parametrize("density", [1.0, 0.5])
def test_batches_large_enough_for_threads(density):
    reference = small_problem("logistic", rows=3000, features=200, density=density, l2=0.1, extras=True)
    assert_replays(reference, sg.SGD(0.5, batch_size=2000), updates=5, n_threads=3)


@pytest.mark.parametrize("density", [1.0, 0.5])
@pytest.mark.parametrize("momentum", [0.0, 0.5])
@pytest.mark.parametrize("kind", ["matrix", "cholesky", "diagonal"])
def test_preconditioners(kind, momentum, density):
    reference = small_problem("squared", density=density, l2=0.1, intercept=kind != "diagonal")
    hessian = reference.hessian(np.zeros(reference.size))
    inverse = {
        "matrix": np.linalg.inv(hessian + 1),
        "cholesky": np.linalg.inv(hessian),
        "diagonal": np.diag(1 / hessian.diagonal()),
    }[kind]
    method = sg.SGD(0.02, momentum=momentum, preconditioner=inverse if kind == "matrix" else kind)
    assert_replays(reference, method, inverse=inverse)


def test_shuffling_visits_every_row_once_in_a_uniform_order():
    epochs = core.Sampler(4, False, 0).draw(4 * 2400).reshape(-1, 4)
    assert_array_equal(np.sort(epochs), np.tile(np.arange(4), (2400, 1)))
    counts = np.unique(epochs, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


def test_draws_with_replacement_are_uniform_and_independent():
    draws = core.Sampler(7, True, 0).draw(20_000)
    assert stats.chisquare(np.bincount(7 * draws[::2] + draws[1::2], minlength=49)).pvalue > 1e-3


# Expected gaps that are known exactly


def coin(l2=0.0):
    """Its optimum is 1/2, at 0."""
    return sg.LinearModel(np.ones((10, 1)), [1, -1] * 5, loss="squared", l2=l2, intercept=False)


def assert_mean_gaps(problem, method, x0, optimum, expected):
    """`expected` maps update counts to gaps. Too little noise fails, as well as too much."""
    limits = {"x0": x0, "tol": 0, "max_iter": max(expected), "record": expected}
    runs = [sg.minimize(problem, method, seed=seed, **limits) for seed in range(1000)]
    gaps, wanted = np.array([run.history.value for run in runs]) - optimum, np.array([*expected.values()])
    margin = 3.5 * stats.sem(gaps) + 1e-12
    assert np.all(margin < 0.2 * wanted)
    assert np.all(np.abs(gaps.mean(axis=0) - wanted) < margin)


def test_a_fixed_step_falls_to_its_noise_floor():
    expected = {1: 3.65, 10: 0.5702113, 50: 0.0264346, 200: 1 / 38}
    assert_mean_gaps(coin(), sg.SGD(0.1, sampling="replacement"), [3], 0.5, expected)


@pytest.mark.parametrize(("l2", "batch"), [(0.0, 1), (0.5, 4)])
def test_the_ideal_diminishing_step(l2, batch):
    method = sg.SGD(Diminishing(1 / (1 + l2)), batch, "replacement")
    expected = {k: 1 / (2 * (1 + l2) * batch * k) for k in (1, 10, 100)}
    assert_mean_gaps(coin(l2), method, [3], 0.5, expected)


def test_one_shuffled_pass_ends_at_the_optimum():
    for seed in range(20):
        result = sg.minimize(coin(0.5), sg.SGD(Diminishing(1 / 1.5)), x0=[3], max_epochs=1, seed=seed)
        assert abs(result.x[0]) < 1e-15


def test_the_moments_of_a_ridge_problem():
    reference = small_problem("squared", features=3, l2=0.2, intercept=False)
    X, y, step, batch = reference.X, reference.y, 0.15, 2
    hessian = reference.hessian(np.zeros(3))
    best = np.linalg.solve(hessian, X.T @ y / len(X))
    noises = X * (X @ best - y)[:, None] + 0.2 * best
    wobbles = X[:, :, None] * X[:, None, :] - X.T @ X / len(X)
    contraction = np.eye(3) - step * hessian

    mean, second, expected = -best, np.outer(best, best), {}
    for k in range(1, 41):
        cross = (wobbles @ mean).T @ noises
        variance = ((wobbles @ second @ wobbles).sum(axis=0) + cross + cross.T + noises.T @ noises) / len(X)
        mean, second = contraction @ mean, contraction @ second @ contraction + step**2 / batch * variance
        if k in (1, 5, 40):
            expected[k] = np.trace(hessian @ second) / 2
    assert_mean_gaps(
        reference.model(), sg.SGD(step, batch, "replacement"), None, reference.value(best), expected
    )


# Derived steps


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 32},
        {"momentum": 0.9, "batch_size": 8},
        {"preconditioner": "cholesky", "batch_size": 8},
    ],
    ids=str,
)
@pytest.mark.parametrize("loss", LOSSES)
def test_derived_steps_work_on_raw_columns(loss, options, stored):
    if loss == "hinge" and "preconditioner" in options:
        options = {"average": False}
    plain = small_problem(loss, rows=1000, extras=True)
    X = stored((plain.X + np.array([0, 5, -300, 0, 1e4])) * np.geomspace(1e-6, 1e6, 5))
    reference = Reference(X, plain.y, loss, sample_weight=plain.sample_weight, offset=plain.offset)
    result = sg.minimize(reference.model(), sg.SGD(**options), max_epochs=20)
    gap = 1 - plain.optimum() / reference.value(result.x)
    assert -1e-9 < gap < 0.01
    assert gap <= result.gap + 1e-9


@pytest.mark.parametrize("penalty", [{"l2": 1e-3}, {"l2": 0.1}, {"l1": 1e-3}], ids=str)
def test_derived_steps_work_on_wide_sparse_data(penalty):
    reference = small_problem("logistic", rows=500, features=150, density=0.04, **penalty)
    result = sg.minimize(reference.model(), sg.SGD())
    assert reference.value(result.x) < 1.01 * reference.optimum()


# Schedules


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Constant(2), [2, 2, 2, 2, 2]),
        (Diminishing(6, 1), [3, 2, 1.5, 1.2, 1]),
        (Polynomial(1, 2, 0.5), [1, 1 / 9, 1 / 25, 1 / 49, 1 / 81]),
        (StepDecay(8, 0.5, 2), [8, 8, 4, 4, 2]),
        (Cosine(5, 3, 1), [5, 4, 2, 1, 1]),
        (Geometric(3, 2), [3, 6, 12, 24, 48]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_schedules(schedule, expected):
    assert_allclose(schedule(np.arange(1, 6)), expected)


def test_a_schedule_sees_each_count_once_across_pieces_of_work():
    seen = []
    sg.minimize(coin(), sg.SGD(lambda k: seen.extend(k) or 0.1), max_iter=100_000)
    assert_array_equal(seen, np.arange(1, 100_001))
