"""What `minimize` gives every method: limits, statuses, history, callbacks and a progress bar."""

import dataclasses
import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Reference, small_problem

import sgfast as sg

RIDGE = small_problem("logistic", rows=200, features=8, density=0.5, extras=True, l2=0.003)
LASSO = dataclasses.replace(RIDGE, l1=0.01)
HINGE = small_problem("hinge", rows=200, l2=0.01)
RUNS = {
    "automatic": (RIDGE, None),
    "automatic l1": (LASSO, None),
    "automatic hinge": (HINGE, None),
    "derived SGD": (RIDGE, sg.SGD()),
    "SGD with l1": (LASSO, sg.SGD()),
    "lazy SGD": (RIDGE, sg.SGD(0.1, average=True)),
    "momentum": (RIDGE, sg.SGD(0.1, batch_size=7, momentum=0.5)),
    "growing batches": (RIDGE, sg.SGD(0.1, batch_size=sg.schedules.Geometric(1, 1.02))),
    "AdaGrad": (RIDGE, sg.AdaGrad()),
    "Adam": (RIDGE, sg.Adam()),
    "TrustRegion": (RIDGE, sg.TrustRegion()),
    "SAGA": (LASSO, sg.SAGA()),
    "SVRG": (RIDGE, sg.SVRG()),
    "SDCA": (RIDGE, sg.SDCA()),
    "AugmentedLagrangian": (HINGE, sg.AugmentedLagrangian()),
    "GradientDescent": (RIDGE, sg.GradientDescent(nesterov=True)),
    "LBFGS": (RIDGE, sg.LBFGS()),
    "plain LBFGS": (RIDGE, sg.LBFGS(None)),
    "NewtonCG": (RIDGE, sg.NewtonCG(hessian_fraction=0.5)),
    "Newton": (RIDGE, sg.Newton()),
    "ProxNewton": (LASSO, sg.ProxNewton()),
}


@pytest.fixture(params=RUNS)
def name(request):
    return request.param


@pytest.fixture
def reference(name):
    return RUNS[name][0]


@pytest.fixture
def run(name, reference):
    return lambda **arguments: sg.minimize(reference.model(), RUNS[name][1], **arguments)


@pytest.mark.parametrize("updates", [0, 1, 2, 37])
def test_max_iter(run, reference, updates):
    result = run(tol=0, max_iter=updates)
    assert (result.status, result.n_iter, result.converged) == (sg.Status.LIMIT, updates, False)
    assert result.fun == pytest.approx(reference.value(result.x), rel=1e-12)


@pytest.mark.parametrize("updates", [1, 3, 300])
def test_the_gap_of_an_unfinished_run_is_not_understated(run, reference, updates):
    result = run(max_iter=updates)
    assert result.gap >= 1 - reference.optimum() / result.fun - 1e-12


def test_max_epochs(run, name):
    result = run(tol=0, max_epochs=12.5)
    is_stochastic = isinstance(result.method, sg.SGD | sg.SAGA | sg.AdaGrad | sg.Adam)
    assert result.status is sg.Status.LIMIT
    assert result.n_passes == pytest.approx(12.5) if is_stochastic else 12.49 < result.n_passes < 25


def test_max_time(run):
    result = run(tol=0, max_time=0.01)
    assert result.status is sg.Status.LIMIT
    assert result.elapsed >= 0.01
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("limits", [{"max_epochs": 400}, {"max_epochs": 7.3, "tol": 0}], ids=str)
def test_watching_changes_nothing(run, limits):
    plain = run(**limits)
    for watcher in [{"record": [0, 1, 2, 3, 77, 401, 1999]}, {"callback": lambda state: state.fun < 0}]:
        watched = run(**limits, **watcher)
        assert_array_equal(watched.x, plain.x)
        for field in ("fun", "status", "gap", "n_iter"):
            assert getattr(watched, field) == getattr(plain, field)
        assert watched.n_passes == pytest.approx(plain.n_passes)


def test_record_gives_the_iterates_of_shorter_runs(run, reference):
    history = run(tol=0, max_iter=5, record=[5, 2, 0, 2, 99]).history
    assert history.updates.tolist() == [0, 2, 5]
    assert np.all(np.diff(history.seconds) >= 0)
    for row, updates in enumerate(history.updates):
        x = run(tol=0, max_iter=updates).x
        assert history.value[row] == pytest.approx(reference.value(x))
        assert history.gradient_norm[row] == pytest.approx(np.linalg.norm(reference.gradient(x)), abs=1e-9)


def test_the_default_history_ends_at_the_result(run):
    result = run()
    assert (result.history.updates[-1], result.history["value"][-1]) == (
        result.n_iter,
        pytest.approx(result.fun),
    )
    assert np.all(np.diff(result.history.updates) > 0)


def test_a_callback_can_stop_a_run_but_not_spoil_it(run, reference):
    seen = []

    def callback(state):
        seen.append((state.n_iter, state.x.copy()))
        assert state.fun == pytest.approx(reference.value(state.x))
        state.x[:] = np.nan
        return len(seen) == 2

    result = run(callback=callback, tol=0)
    assert (result.status, result.n_iter) == (sg.Status.STOPPED, seen[-1][0])
    assert_allclose(result.x, seen[-1][1])


def test_a_callback_that_raises(run):
    with pytest.raises(ZeroDivisionError):
        run(callback=lambda state: 1 / 0)


def test_x0_is_used_and_left_alone(run, reference):
    x0 = np.linspace(-1, 1, reference.size)
    result = run(x0=x0, tol=0, max_iter=0)
    if not isinstance(result.method, sg.SDCA):  # Its weights follow from its dual variables.
        assert_allclose(result.x, x0)
    result.x[:] = 0
    run(x0=x0, max_iter=3)
    assert_array_equal(x0, np.linspace(-1, 1, reference.size))


def test_a_result_pickles_without_the_data(run):
    result = run(record=[1, 2])
    pickled = pickle.dumps(result)
    copy = pickle.loads(pickled)
    assert len(pickled) < 2000
    assert (repr(copy), copy.method, copy.message) == (repr(result), result.method, result.message)
    assert_array_equal(copy.x, result.x)
    assert_array_equal(copy.history.value, result.history.value)


def test_a_result_pickles_even_with_a_lambda_for_a_schedule():
    result = sg.minimize(RIDGE.model(), sg.SGD(lambda k: 1 / k), max_iter=5)
    assert_array_equal(pickle.loads(pickle.dumps(result)).x, result.x)


def test_a_problem_pickles():
    x = np.ones(LASSO.size)
    assert pickle.loads(pickle.dumps(LASSO.model())).value(x) == pytest.approx(LASSO.value(x))


@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize("method", [sg.SGD(), sg.SGD(batch_size=2000), sg.LBFGS(), sg.SDCA()], ids=repr)
def test_a_seed_gives_the_same_bits_on_several_threads(method, density):
    problem = small_problem("logistic", rows=6000, features=100, density=density, l2=1e-3).model()
    first, again, other = (
        sg.minimize(problem, method, seed=seed, n_threads=3, tol=0, max_epochs=3).x for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_result_says_what_ran():
    assert isinstance(sg.minimize(LASSO.model()).method, sg.ProxNewton)
    derived = sg.minimize(RIDGE.model(), sg.SGD(), max_epochs=1).method
    assert (callable(derived.step), derived.average, derived.preconditioner) == (True, True, "diagonal")
    given = sg.minimize(RIDGE.model(), sg.SGD(0.1), max_epochs=1).method
    assert given == sg.SGD(0.1, average=False, preconditioner=None)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(
    "method",
    [sg.SGD(50.0), sg.SGD(50.0, momentum=0.5), sg.GradientDescent(50.0), sg.SAGA(50.0), sg.SVRG(50.0)],
    ids=repr,
)
def test_a_step_that_blows_up(method, loss):
    with pytest.warns(sg.ConvergenceWarning, match="smaller step"):
        result = sg.minimize(small_problem(loss, l2=0.1).model(), method)
    assert result.status is sg.Status.DIVERGED
    assert np.isfinite(result.x).all()
    assert np.isfinite(result.fun)


def test_a_tolerance_beyond_the_arithmetic_stalls():
    with pytest.warns(sg.ConvergenceWarning, match="rounding"):
        result = sg.minimize(RIDGE.model(), sg.Newton(), tol=1e-200)
    assert result.status is sg.Status.STALLED
    assert result.fun == pytest.approx(RIDGE.optimum(), rel=1e-14)


def test_only_a_default_limit_warns():
    problem = Reference(np.eye(2), [1, 2], "squared", l2=1).model()
    assert sg.minimize(problem, sg.GradientDescent(1e-9), max_iter=10).status is sg.Status.LIMIT
    with pytest.warns(sg.ConvergenceWarning, match="reached the limit.*for a tolerance of 1.0e-08") as caught:
        assert sg.minimize(problem, sg.SAGA(1e-9)).status is sg.Status.LIMIT
    assert caught[0].filename == __file__


def test_the_progress_bar(run, capsys):
    quiet = run(max_epochs=20)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(run(max_epochs=20, progress=True).x, quiet.x)
    assert "updates" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("is_terminal", "seconds", "shown"), [(True, 2, True), (True, 0, False), (False, 2, False)]
)
def test_the_bar_appears_unasked_on_a_terminal_after_a_second(
    is_terminal, seconds, shown, monkeypatch, capsys
):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    sg.minimize(RIDGE.model(), sg.Newton(), callback=lambda state: clock.__setitem__(0, seconds))
    assert ("Newton" in capsys.readouterr().err) == shown


def test_show_config(capsys):
    sg.show_config()
    printed = capsys.readouterr().out
    assert all(fact in printed for fact in (sg._native.isa, "threads", np.__version__))
