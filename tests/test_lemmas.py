"""The lemmas: their formulas, their refusals, and runs of the compiled solver against them."""

import itertools
import math
from dataclasses import FrozenInstanceError, replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sgfast as sg
from sgfast import theory
from sgfast.schedules import Constant, Cosine, Diminishing, Geometric, Polynomial

SGD = partial(sg.SGD, sampling="replacement")

# M_G = 10, the largest safe step is 1/80, and c mu = 1/4.
OWN = theory.Constants(4.0, 0.5, noise=3.0, noise_growth=6.0, alignment=0.5, amplification=2.0)

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 6)) * np.linspace(0.7, 1.3, 6)
Y = X.sum(axis=1) + RNG.standard_normal(60)
RIDGE = sg.LinearModel(X, Y, loss="squared", l2=0.1, intercept=False)
LOGISTIC = sg.LinearModel(X, Y > 0, loss="logistic", l2=0.1, intercept=False)
SIGNS = sg.LinearModel(np.ones((10, 1)), [1, -1] * 5, loss="squared", intercept=False)


def initial_gap(problem, constants):
    return problem.value(np.zeros(problem.size)) - constants.optimal_value


def sigmas(runs, expected):
    """The largest distance of the mean gap from `expected`, in standard errors."""
    return np.abs((runs.mean_gap - expected) / runs.standard_error).max()


def slope(runs):
    return np.polyfit(np.log(runs.updates), np.log(runs.mean_gap), 1)[0]


def test_formulas_by_hand():
    assert OWN.condition_number == 8
    assert theory.largest_safe_step(OWN) == pytest.approx(1 / 80)
    assert theory.noise_floor(OWN, Constant(0.01)) == pytest.approx(0.24)
    assert theory.descent_from_moments(OWN, 0.1, inner_product=2, second_moment=5) == pytest.approx(-0.1)
    assert theory.descent_from_gradient(OWN, 0.01, gradient_norm=2) == pytest.approx(-0.012 + 0.0006)
    assert_allclose(
        theory.fixed_step_gap(OWN, 0.01, [0, 2, 1e6], initial_gap=5), [5, 0.24 + 0.9975**2 * 4.76, 0.24]
    )
    best = theory.best_diminishing(OWN)
    assert (best.beta, best.gamma) == pytest.approx((8, 639))
    assert theory.diminishing_step_gap(OWN, best, 360, initial_gap=0.1) == pytest.approx(0.384)
    assert theory.diminishing_step_gap(OWN, best, 360, initial_gap=5) == pytest.approx(3.2)
    assert theory.fixed_step_gradient(OWN, 0.01, 100, initial_gap=5) == pytest.approx(0.24 + 20)
    assert_allclose(
        theory.diminishing_step_gradient(OWN, Diminishing(0.01), [1, 2], initial_gap=5),
        [(20 + 24 * 1e-4) / 0.01, (20 + 24 * 1.25e-4) / 0.015],
    )
    assert theory.critical_batch_size(OWN) == theory.critical_batch_size(theory.batched(OWN, 8)) == 1.5
    assert theory.work_to_reach(OWN, 0.01, initial_gap=5, n_samples=100) == pytest.approx(
        (800 * math.log(500), 320_000)
    )
    assert theory.work_to_reach(OWN, 6, initial_gap=5, n_samples=100) == (0, 0)
    with pytest.raises(FrozenInstanceError):
        OWN.noise = 0


def test_batches_shrink_the_noise_but_not_the_mean():
    batch = theory.batched(OWN, 3)
    assert (batch.noise, batch.moment_growth) == pytest.approx((1, 6))
    assert theory.noise_floor(OWN, SGD(0.02, 3)) == theory.noise_floor(batch, 0.02)
    assert theory.batched(batch, 1) == OWN
    assert theory.batched(OWN, 7, out_of=7).noise == 0

    values = np.random.default_rng(1).standard_normal(7)
    means = [np.mean(rows) for rows in itertools.combinations(values, 3)]
    assert theory.batched(replace(OWN, noise=values.var()), 3, out_of=7).noise == pytest.approx(np.var(means))


def test_lemma_3_keeps_its_digits_at_both_extremes():
    slow = theory.Constants(1.0, 1e-20, noise=1.0)
    assert theory.fixed_step_gap(slow, 0.5, 8, initial_gap=1) == pytest.approx(2)
    assert_allclose(
        theory.fixed_step_gap(theory.Constants(2, 2), 0.5, [0, 1], initial_gap=1), [1, 0], atol=1e-15
    )


@pytest.mark.parametrize(
    ("lemma", "step", "condition"),
    [
        *((lemma, 0.0126, "largest safe step") for lemma in ("fixed_step_gap", "fixed_step_gradient")),
        ("fixed_step_gap", Diminishing(1), "fixed step"),
        ("fixed_step_gap", -1, "step must be"),
        ("fixed_step_gap", sg.SGD(0.01), "reshuffled"),
        ("fixed_step_gap", SGD(), "given step"),
        ("fixed_step_gap", SGD(0.01, momentum=0.5), "momentum"),
        ("fixed_step_gap", SGD(0.01, average=True), "last iterate"),
        ("fixed_step_gap", SGD(0.01, Geometric(1, 2)), "fixed batch_size"),
        ("fixed_step_gap", SGD(0.01, preconditioner=np.eye(2)), "same preconditioner"),
        ("diminishing_step_gap", 0.01, "Diminishing"),
        ("diminishing_step_gap", Diminishing(4, 1000), "beta > "),
        ("diminishing_step_gap", Diminishing(8), "gamma > 0"),
        ("diminishing_step_gap", Diminishing(8, 638), "largest safe step"),
        ("diminishing_step_gap", sg.SGD(Diminishing(8, 1000)), "reshuffled"),
        ("fixed_step_gradient", sg.SGD(0.01), "reshuffled"),
        *(
            ("diminishing_step_gradient", step, "sum is infinite")
            for step in (0.01, Geometric(0.01, 0.9), Cosine(0.01, 9), Polynomial(0.01), Polynomial(0.01, 1.1))
        ),
        ("diminishing_step_gradient", lambda k: np.where(k == 5, 1, 0.01 / k), "largest safe step"),
    ],
)
def test_a_broken_assumption_is_named(lemma, step, condition):
    with pytest.raises(ValueError, match=condition):
        getattr(theory, lemma)(OWN, step, 10, initial_gap=1)


FLAT = replace(OWN, strong_convexity=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.fixed_step_gap(FLAT, 0.01, 1, initial_gap=1), "strong convexity"),
        (
            lambda: theory.diminishing_step_gap(FLAT, Diminishing(8, 999), 1, initial_gap=1),
            "strong convexity",
        ),
        (lambda: theory.noise_floor(FLAT, 0.01), "strong convexity"),
        (lambda: theory.best_diminishing(FLAT), "strong convexity"),
        (lambda: theory.work_to_reach(FLAT, 0.1, initial_gap=1, n_samples=9), "strong convexity"),
        (lambda: theory.gradient_descent_rate(FLAT.condition_number), "strong convexity"),
        (lambda: theory.gradient_descent_rate(0.5), "at least 1"),
        (lambda: theory.Constants(1, 2), "cannot exceed smoothness"),
        (lambda: theory.Constants(1, alignment=2), "cannot exceed amplification"),
        (lambda: theory.Constants(1, noise=math.nan), "noise must be"),
        (lambda: theory.batched(OWN, 8, out_of=7), "at most 7"),
        (lambda: theory.batched(theory.batched(OWN, 7, out_of=7), 1), "all the rows"),
        (lambda: theory.largest_safe_step(RIDGE), "constants must"),
        (lambda: theory.noise_floor(OWN, sg.SAGA(0.01)), "analysis is of SGD"),
        (lambda: theory.fixed_step_gap(OWN, 0.01, [1, 1.5], initial_gap=1), "whole numbers"),
        (lambda: theory.fixed_step_gradient(OWN, 0.01, 0, initial_gap=1), "from 1 up"),
        (lambda: theory.diminishing_step_gradient(OWN, Diminishing(0.01), 1e12, initial_gap=1), "at most"),
        (lambda: theory.exact_ridge_gap(LOGISTIC, SGD(0.1), 1), "squared loss"),
        (lambda: theory.exact_ridge_gap(RIDGE, sg.SGD(0.1), 1), "reshuffled"),
        (lambda: theory.exact_ridge_gap(RIDGE, SGD(0.1), 1e12), "limited to"),
    ],
)
def test_other_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_exact_gap_has_the_closed_forms_of_one_feature():
    gaps = theory.exact_ridge_gap(SIGNS, SGD(0.1), [0, 1, 10, 50, 500], x0=[3])
    assert_allclose(gaps, [4.5, 3.65, 0.5702113, 0.0264346, 1 / 38], atol=1e-7)
    assert theory.exact_ridge_gap(SIGNS, SGD(Diminishing(1), 4), 20, x0=[3]) == pytest.approx(1 / 160)
    assert theory.exact_ridge_gap(SIGNS, SGD(100.0), 500, x0=[3]) == math.inf


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_exact_gap_is_the_mean_over_every_sequence_of_rows(layout):
    rng = np.random.default_rng(2)
    rows, y, offset = rng.standard_normal((4, 2)), rng.standard_normal(4), rng.standard_normal(4)
    weights, l2, x0 = np.array([1.0, 2, 0, 3]), np.array([0.3, 0, 0]), rng.standard_normal(3)
    preconditioner = np.eye(3) + 0.2
    problem = sg.LinearModel(layout(rows), y, loss="squared", l2=l2[:2], sample_weight=weights, offset=offset)
    design = np.column_stack([rows, np.ones(4)])

    values = []
    for sequence in itertools.product([0, 1, 3], repeat=4):
        x = x0
        for k, i in enumerate(sequence, 1):
            gradient = weights[i] / 2 * (design[i] @ x + offset[i] - y[i]) * design[i] + l2 * x
            x = x - 0.5 / (2 + k) * preconditioner @ gradient
        values.append(problem.value(x))
    method = SGD(Diminishing(0.5, 2), preconditioner=preconditioner)
    expected = np.mean(values) - sg.minimize(problem).fun
    assert theory.exact_ridge_gap(problem, method, 4, x0=x0) == pytest.approx(expected)


@pytest.mark.parametrize("problem", [RIDGE, LOGISTIC])
def test_lemmas_1_and_2_bound_one_update(problem):
    constants = theory.constants(problem)
    step, x0 = theory.largest_safe_step(constants) / 10, np.full(6, -1.0)
    runs = sg.repeat(problem, SGD(step), seeds=1000, record=[1], x0=x0)
    gradient = problem.gradient(x0)
    # Every row has been drawn, so the distinct ends give the expectations exactly.
    ends, firsts = np.unique(runs.x, axis=0, return_index=True)
    assert len(ends) == problem.n_samples
    samples = (x0 - ends) / step
    change = runs.values[firsts].mean() - problem.value(x0)
    first = theory.descent_from_moments(
        constants, step, inner_product=gradient @ gradient, second_moment=(samples**2).sum(axis=1).mean()
    )
    assert_allclose(samples.mean(axis=0), gradient)
    assert (
        change <= first <= theory.descent_from_gradient(constants, step, gradient_norm=math.hypot(*gradient))
    )
    assert first < 0


@pytest.mark.parametrize("problem", [RIDGE, LOGISTIC])
@pytest.mark.parametrize(("batch_size", "preconditioner"), [(1, None), (8, "diagonal"), (3, "cholesky")])
@pytest.mark.parametrize("short_steps", [False, True])
def test_runs_stay_under_lemmas_3_4_and_5(problem, batch_size, preconditioner, short_steps):
    constants = theory.constants(problem, batch_size, preconditioner, short_steps=short_steps)
    for lemma, step in (
        (theory.fixed_step_gap, theory.largest_safe_step(constants)),
        (theory.diminishing_step_gap, theory.best_diminishing(constants)),
    ):
        method = SGD(step, batch_size, preconditioner=preconditioner)
        runs = sg.repeat(problem, method, seeds=30, record=[10, 100, 1000, 5000])
        bound = lemma(constants, method, runs.updates, initial_gap=initial_gap(problem, constants))
        assert np.all(runs.mean_gap < bound)


@pytest.mark.parametrize(("batch_size", "preconditioner"), [(1, None), (4, "diagonal"), (2, "cholesky")])
@pytest.mark.parametrize("schedule", [Constant(0.005), Diminishing(2.0, 300.0)])
def test_runs_match_the_exact_gap_unless_the_step_is_2_percent_off(batch_size, preconditioner, schedule):
    method = SGD(schedule, batch_size, preconditioner=preconditioner)
    record = [100, 250]
    expected = theory.exact_ridge_gap(RIDGE, method, record)

    def distance(factor):
        scaled = replace(method, step=lambda k: factor * schedule(k))
        return sigmas(sg.repeat(RIDGE, scaled, seeds=2500, record=record), expected)

    assert distance(1) < 4 < min(distance(0.98), distance(1.02))


def measured_floor(step, batch_size, records):
    """The mean gap at times far enough apart to be nearly independent."""
    spacing = round(1 / step)
    record = range(20 * spacing, (20 + records) * spacing, spacing)
    return sg.repeat(RIDGE, SGD(step, batch_size), seeds=20, record=record, n_threads=1).mean_gap.mean()


def test_the_floor_is_proportional_to_step_over_batch():
    ratios = [
        measured_floor(step, b, 300) * b / step
        for step, b in ((0.002, 1), (0.008, 1), (0.008, 4), (0.02, 16))
    ]
    assert_allclose(ratios, np.mean(ratios), rtol=0.05)


def test_the_floor_is_the_exact_one_unless_the_step_is_2_percent_off():
    exact = theory.exact_ridge_gap(RIDGE, SGD(0.02), 2000)
    errors = [abs(measured_floor(0.02 * factor, 1, 3000) / exact - 1) for factor in (1, 0.98, 1.02)]
    assert errors[0] < 0.01 < min(errors[1:])


def test_the_best_schedule_has_slope_minus_one():
    schedule = theory.best_diminishing(theory.constants(RIDGE))
    runs = sg.repeat(RIDGE, SGD(schedule), seeds=200, record=[5000, 10_000, 20_000, 50_000, 100_000])
    assert slope(runs) == pytest.approx(-1, abs=0.06)
    exact = theory.exact_ridge_gap(RIDGE, SGD(schedule), 5000)
    assert abs(runs.mean_gap[0] - exact) < 4 * runs.standard_error[0]


def test_a_small_beta_has_slope_minus_two_beta_c_unless_it_is_2_percent_off():
    constants = theory.constants(RIDGE)
    weakest = np.linalg.eigh(RIDGE.hessian(np.zeros(6)))[1][:, 0]

    def error(factor):
        method = SGD(Diminishing(factor * 0.2 / constants.strong_convexity, 20))
        return abs(
            slope(sg.repeat(RIDGE, method, seeds=40, record=[5000, 20_000, 80_000], x0=100 * weakest)) + 0.4
        )

    assert error(1) < 0.004 < min(error(0.98), error(1.02))


@pytest.mark.parametrize(
    ("lemma", "power"), [(theory.fixed_step_gradient, 0), (theory.diminishing_step_gradient, 0.75)]
)
def test_runs_stay_under_lemmas_6_and_7_without_convexity(lemma, power):
    problem = sg.LinearModel(X, Y > 0, loss="sigmoid_squared", l2=0.01)
    x0 = np.full(7, -1.0)
    assert np.linalg.eigvalsh(problem.hessian(x0))[0] < 0
    constants = theory.constants(problem, x0=x0)
    first = theory.largest_safe_step(constants) / 4
    schedule = Polynomial(first, power, 50) if power else Constant(first)
    updates = np.arange(1, 2001)
    runs = sg.repeat(problem, SGD(schedule), seeds=8, record=updates - 1, x0=x0, n_threads=1)
    squares, steps = np.mean(runs.gradient_norms**2, axis=0), schedule(updates)
    averages = np.cumsum(steps * squares) / np.cumsum(steps)
    assert np.all(averages < lemma(constants, SGD(schedule), updates, initial_gap=runs.mean_gap[0]))
    # Only a diminishing step takes the gradient on towards 0.
    fall = squares[1500:].mean() / squares[300:600].mean()
    assert fall < 0.5 if power else 0.7 < fall < 1.4


@pytest.mark.parametrize("factor", [1, 0.98, 1.02])
def test_lemma_6_is_the_exact_floor_of_one_feature_times_two_minus_the_step(factor):
    constants = theory.Constants(smoothness=1, noise=1)
    runs = sg.repeat(SIGNS, SGD(0.5 * factor), seeds=20, record=range(20, 12_000, 4), n_threads=1)
    bound = theory.fixed_step_gradient(constants, 0.5, 1e15, initial_gap=0)
    assert (np.mean(runs.gradient_norms**2) == pytest.approx(bound / 1.5, rel=0.013)) == (factor == 1)


def test_batches_stop_paying_at_the_critical_size():
    constants = theory.constants(RIDGE)
    critical = round(theory.critical_batch_size(constants))

    def gap_after_equal_work(batch_size):
        method = SGD(theory.largest_safe_step(theory.batched(constants, batch_size)), batch_size)
        return sg.repeat(
            RIDGE, method, seeds=200, record=[8 * critical // batch_size], x0=np.full(6, 30.0)
        ).mean_gap[0]

    single = gap_after_equal_work(1)
    assert gap_after_equal_work(2) < 1.5 * single
    assert gap_after_equal_work(8 * critical) > 30 * single


def test_the_stated_work_is_enough():
    constants = theory.constants(RIDGE)
    work = theory.work_to_reach(constants, 0.01, initial_gap=initial_gap(RIDGE, constants), n_samples=60)
    descent = sg.GradientDescent(1 / constants.smoothness)
    assert sg.repeat(RIDGE, descent, seeds=1, record=[math.ceil(work.batch / 60)]).mean_gap[0] < 0.01
    method = SGD(theory.best_diminishing(constants))
    assert sg.repeat(RIDGE, method, record=[math.ceil(work.stochastic)]).mean_gap[0] < 0.01


@pytest.mark.parametrize(
    ("step", "x0", "name", "rate"),
    [(None, [1, 0.1], "best", 81 / 121), (2 / 11, [1, 0.1], "best", 81 / 121), (0.1, [1, 0], "1/L", 0.81)],
)
def test_gradient_descent_attains_its_rate_from_the_worst_start(step, x0, name, rate):
    problem = sg.LinearModel(np.diag(np.sqrt([2, 20])), [0, 0], loss="squared", intercept=False)
    method = sg.GradientDescent(step, preconditioner=None)
    values = sg.repeat(problem, method, seeds=1, record=range(8), x0=x0).mean
    assert theory.gradient_descent_rate(theory.constants(problem).condition_number, name) == pytest.approx(
        rate
    )
    assert_allclose(values[1:] / values[:-1], rate, rtol=1e-5)
