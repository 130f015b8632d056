"""Many seeded runs, and the plots of one run or many."""

import gc
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import sgfast as sg

RNG = np.random.default_rng(0)
X = RNG.standard_normal((50, 4))
PROBLEM = sg.LinearModel(X, X[:, 0] + RNG.standard_normal(50), loss="squared", l2=0.1)
OPTIMUM = sg.minimize(PROBLEM, tol=1e-14).fun
METHOD = sg.SGD(0.02, sampling="replacement")
RECORD = [0, 3, 20, 200]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(
    "method", [METHOD, sg.SGD(), sg.SGD(0.02, 8, momentum=0.5), sg.SAGA(), sg.SVRG(), sg.GradientDescent(0.1)]
)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_each_run_is_that_of_minimize(method, n_threads):
    seeds = [7, 2, 2**63]
    runs = sg.repeat(
        PROBLEM, method, seeds=iter(seeds), record=RECORD[::-1], max_iter=250, n_threads=n_threads
    )
    singles = [sg.minimize(PROBLEM, method, tol=0, max_iter=250, seed=s, record=RECORD) for s in seeds]
    values = [single.history.value for single in singles]
    assert_array_equal(runs.updates, RECORD)
    assert_array_equal(runs.values, values)
    assert_array_equal(runs.gradient_norms, [single.history.gradient_norm for single in singles])
    assert_array_equal(runs.x, [single.x for single in singles])
    assert_allclose(runs.passes, singles[0].history.passes)
    assert_allclose(runs.mean_gap, np.mean(values, axis=0) - OPTIMUM, atol=1e-12)
    assert_allclose(runs.standard_error, np.std(values, axis=0, ddof=1) / np.sqrt(3), atol=1e-15)


def test_lengths_and_default_records():
    runs = sg.repeat(PROBLEM, sg.SGD(0.02, 5), seeds=3, max_epochs=30)
    assert runs.seeds == (0, 1, 2)
    assert (runs.updates[0], runs.updates[-1], runs.passes[-1]) == (0, 300, 30)
    assert 20 < len(runs.updates) <= 40
    assert np.all(np.diff(runs.seconds) > 0)
    assert_array_equal(sg.repeat(PROBLEM, METHOD, record=RECORD, max_iter=50).updates, [0, 3, 20])
    assert np.isnan(sg.repeat(PROBLEM, METHOD, seeds=1, record=[5]).std).all()


def test_the_users_functions_are_called_from_one_thread_at_a_time():
    def fun(x, rng, size):
        callers.add(threading.get_ident())
        errors = x - rng.standard_normal(size)
        return errors @ errors / (2 * size), errors.mean(keepdims=True)

    callers = set()
    problem = sg.Expectation(fun)
    runs = sg.repeat(problem, METHOD, seeds=4, record=[50], x0=[3])
    assert len(callers) == 1
    assert runs.x[2] == sg.minimize(problem, METHOD, max_iter=50, x0=[3], seed=2).x
    assert runs.plot(Figure().subplots()).get_ylabel() == "objective"


def test_it_pickles_without_the_data():
    runs = sg.repeat(PROBLEM, sg.SGD(lambda k: 0.1 / k), seeds=2, record=[9])
    copy = pickle.loads(pickle.dumps(runs))
    assert repr(copy) == repr(runs)
    assert len(pickle.dumps(runs)) < X.nbytes


def test_divergence_warns_once_and_still_plots(ax):
    with pytest.warns(sg.ConvergenceWarning, match="4 of 4 runs diverged") as caught:
        runs = sg.repeat(PROBLEM, sg.SGD(5.0), seeds=4, record=[1, 2, 5000])
    assert len(caught) == 1
    assert np.isfinite(runs.values[:, 0]).all() and np.isinf(runs.values[:, -1]).all()
    assert runs.optimal_value == pytest.approx(OPTIMUM)
    runs.plot(ax).figure.draw_without_rendering()


def test_ctrl_c_ends_every_run():
    def step(k):
        if k[0] > 1e6 and first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        assert k[0] < 1e9, "the run outlived the signal"
        return 0.01

    gc.collect()  # Python drops an interrupt that lands in the finaliser of another test's garbage.
    first, before = threading.Lock(), threading.active_count()
    # A background job inherits an ignored SIGINT, so another signal stands in for it.
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sg.repeat(PROBLEM, sg.SGD(step), seeds=1000, record=[10**12], n_threads=2)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"record": None}, "how long"),
        ({"record": [-1]}, "record"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": []}, "seeds"),
        ({"seeds": 2.5}, "seeds"),
        ({"seeds": [1, -1]}, "seed"),
        ({"x0": [1]}, "x0"),
        ({"n_threads": 0}, "n_threads"),
        ({"problem": X}, "problem must"),
        ({"method": "sgd"}, "method must"),
        ({"method": sg.SGD(lambda k: -k)}, "nonnegative"),
        ({"problem": sg.LinearModel(X, X[:, 0] > 0, loss="hinge", l2=1), "method": sg.SAGA()}, "smooth"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sg.repeat(**{"problem": PROBLEM, "method": METHOD, "record": [5], **options})


@pytest.mark.parametrize("against", ["updates", "passes", "seconds"])
def test_a_result_draws_its_gap_and_a_bound(ax, against):
    result = sg.minimize(PROBLEM, METHOD, max_iter=200, record=RECORD)
    assert (
        result.plot(ax, against=against, optimal_value=OPTIMUM, bound=lambda k: 9 / (k + 1), color="red")
        is ax
    )
    gap, bound = ax.lines
    assert_array_equal(gap.get_xdata(), result.history[against])
    assert_array_equal(gap.get_ydata(), result.history.value - OPTIMUM)
    assert_array_equal(bound.get_ydata(), 9 / (np.array(RECORD) + 1))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale(), bound.get_color()) == (
        against,
        "gap",
        "log",
        "red",
    )


def test_a_result_infers_the_optimum(ax):
    result = sg.minimize(PROBLEM, sg.GradientDescent(0.1))
    result.plot(ax)
    assert_allclose(ax.lines[0].get_ydata(), result.history.value - OPTIMUM, atol=1e-8)


def test_repeats_draw_the_mean_and_a_band(ax):
    runs = sg.repeat(PROBLEM, METHOD, record=RECORD)
    runs.plot(ax, bound=5.0)
    assert_allclose(ax.lines[0].get_ydata(), runs.mean_gap)
    assert_array_equal(ax.lines[1].get_ydata(), [5] * 4)
    corners = ax.collections[0].get_paths()[0].vertices
    edges = np.unique(corners[corners[:, 0] == 200, 1])
    assert_allclose(edges, np.quantile(runs.values[:, -1] - OPTIMUM, [0.1, 0.9]))


def test_a_label_stays_text(ax):
    sg.minimize(PROBLEM).plot(ax, label=r"from $\nonsense{ to $5")
    ax.figure.draw_without_rendering()  # As a formula, it would not parse.
    assert len(ax.get_legend().texts) == 1


@pytest.mark.parametrize("options", [{"against": "epochs"}, {"bound": [1] * 99}, {"optimal_value": np.inf}])
def test_a_bad_plot_draws_nothing(ax, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sg.minimize(PROBLEM).plot(ax, **options)
    assert not ax.lines


def test_only_a_plot_needs_matplotlib():
    code = "import sys, sgfast as sg; sg.repeat, sg.theory; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
