"""Signals, forks, threads and memory."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_optimal, small_problem
from scipy import sparse

import sgfast as sg
from sgfast import _threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these read /proc and use POSIX signals")
unsanitised = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer changes the use of time and memory"
)

PRELUDE = """
import os, re, resource
import numpy as np
import sgfast as sg

def status(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

def threaded_problem(rows=20_000, features=50, **arguments):
    rng = np.random.default_rng(0)
    X = rng.random((rows, features))
    return sg.LinearModel(X, X[:, 0] > rng.random(rows), loss="logistic", **arguments)
"""


def run_script(script, **environment):
    """What the script prints, in a process of its own."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture(scope="module")
def slow_data():
    """One exact Hessian of these takes seconds."""
    rng = np.random.default_rng(0)
    return rng.random((20_000, 300), np.float32), rng.integers(16, size=20_000)


@unsanitised
@pytest.mark.parametrize(
    "method",
    [None, sg.SGD(), sg.SAGA(), sg.SDCA(), sg.GradientDescent(), sg.NewtonCG(), sg.Newton(), sg.ProxNewton()],
    ids=lambda method: type(method).__name__,
)
def test_ctrl_c_ends_a_run_and_the_next_one_works(slow_data, method):
    """The signal and the delay go by processor time, which a busy machine does not stretch."""
    problem = sg.LinearModel(*slow_data, loss="softmax", l2=1e-6)
    gc.collect()  # Python drops an interrupt that lands in the finaliser of another test's garbage.
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.15)
            sg.minimize(problem, method, tol=0, max_time=60, n_threads=2)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert time.process_time() - start < 1.15  # Half a second on each thread.
    reference = small_problem("logistic")
    assert_optimal(reference, sg.minimize(reference.model()))


@pytest.mark.parametrize("llvm_handles_forks", ["TRUE", "FALSE"])  # Importing scikit-learn sets the latter.
def test_a_fit_in_a_forked_child(llvm_handles_forks):
    script = """
    import signal
    problem = threaded_problem()
    x = sg.minimize(problem, n_threads=2).x
    if (child := os.fork()) == 0:
        signal.alarm(120)
        os._exit(int((sg.minimize(problem, n_threads=2).x != x).any()))
    print(os.waitpid(child, 0)[1], (sg.minimize(problem, n_threads=2).x == x).all())
    """
    assert run_script(script, KMP_INIT_AT_FORK=llvm_handles_forks) == ["0", "True"]


@pytest.mark.parametrize("method", [None, sg.SGD(), sg.SDCA()], ids=repr)
def test_fits_in_python_threads_equal_their_serial_results(method):
    problem = small_problem("logistic", rows=8000, features=60, l2=1e-2).model()

    def fit(seed):
        return sg.minimize(problem, method, seed=seed, n_threads=1 + seed % 2).x

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, range(4))), list(map(fit, range(4))))


@pytest.mark.parametrize(
    ("setup", "environment"),
    [
        ("pass", {"OMP_NUM_THREADS": "1"}),  # As joblib sets it in its workers.
        ("import threadpoolctl; threadpoolctl.threadpool_limits(1)", {}),
        ("os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})", {}),
        ("sg._threads.cpu_quota = lambda: 1.0", {}),
    ],
    ids=["environment", "threadpoolctl", "affinity", "quota"],
)
def test_one_cpu_gets_one_thread(setup, environment):
    script = f"""
    {setup}
    before = status("Threads")
    sg.minimize(threaded_problem())
    print(status("Threads") - before)
    sg.minimize(threaded_problem(), n_threads=2)
    print(status("Threads") - before == sg._native.core.has_openmp)
    """
    assert run_script(script, **environment) == ["0", "True"]


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"cpu.max": "max 100000"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
        ({}, np.inf),
    ],
)
def test_the_quota_of_a_container(tmp_path, files, quota):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert _threads.cpu_quota(tmp_path) == quota


def test_n_threads_does_not_outlast_its_run():
    before = _threads.core.thread_limit()
    sg.minimize(small_problem("squared").model(), n_threads=before + 1)
    assert _threads.core.thread_limit() == before


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="ImportError: SGFAST_ISA is 'mmx'"):
        run_script("", SGFAST_ISA="mmx")


@unsanitised
def test_dense_data_is_not_copied():
    script = """
    sg.minimize(threaded_problem())
    X = np.random.default_rng(0).random((50_000, 300), np.float32)
    before = status("VmHWM")
    for method, l1 in [(None, 0), (None, 1e-4), (sg.SGD(), 0), (sg.SAGA(), 0), (sg.Newton(), 0)]:
        problem = sg.LinearModel(X, X[:, 0] > X[:, 1], loss="logistic", l2=1e-3, l1=l1)
        sg.minimize(problem, method, max_epochs=8, n_threads=2)
    print(1024 * (status("VmHWM") - before) / X.nbytes)
    """
    assert float(*run_script(script)) < 0.25


@unsanitised
def test_wide_data_gets_no_square_array():
    script = """
    from scipy import sparse
    rng = np.random.default_rng(0)
    places = np.arange(2000).repeat(30), rng.integers(60_000, size=60_000)
    X, y = sparse.csr_array((rng.random(60_000), places), (2000, 60_000)), rng.normal(size=2000)
    before = status("VmHWM")
    for penalty in [{"l2": 1e-3}, {"l2": 1e-9}, {"l1": 1e-3}]:
        problem = sg.LinearModel(X, y, loss="squared", **penalty)
        assert sg.minimize(problem, max_epochs=2000, n_threads=2).converged, penalty
    print(status("VmHWM") - before)
    """
    assert int(*run_script(script)) < 100_000


@pytest.mark.parametrize(
    "method", [sg.Newton(), sg.LBFGS("cholesky"), sg.SGD(preconditioner="cholesky")], ids=repr
)
def test_a_dense_hessian_that_cannot_fit_is_refused(method):
    problem = sg.LinearModel(
        sparse.csr_array(np.ones((2, 2 * 10**6), np.float32)), [0, 1], loss="squared", l2=1
    )
    with pytest.raises(ValueError, match=r"does not fit in memory\. Use LBFGS\(\)"):
        sg.minimize(problem, method)
    with pytest.raises(ValueError, match="does not fit in memory"):
        problem.hessian(np.zeros(problem.size))


@unsanitised
def test_running_out_of_memory_among_threads():
    """The limits leave room for none, and then for one, of the three matrices that two threads sum into."""
    script = """
    small, wide = threaded_problem(), threaded_problem(200, 4000)
    sg.minimize(small, n_threads=2)
    for matrices in (0.3, 1.3):
        room = int(matrices * 8 * wide.size**2)
        resource.setrlimit(resource.RLIMIT_AS, (1024 * status("VmSize") + room, -1))
        try:
            sg.minimize(wide, sg.Newton(), n_threads=2)
        except MemoryError:
            print("MemoryError", sg.minimize(small, n_threads=2).converged)
    """
    assert run_script(script) == ["MemoryError", "True"] * 2
