"""Models whose rows come from a stream reach the optimum of the same rows held in memory."""

import gc
import sqlite3
import threading
import time
import tracemalloc
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reference import SMOOTH_LOSSES, Reference, assert_optimal, small_problem
from scipy import sparse
from test_converged import PENALTIES, raw_problem

import sgfast as sg

from_chunks = sg.LinearModel.from_chunks


def cut(reference, parts):
    arrays = reference.X, reference.y, reference.sample_weight, reference.offset
    return [tuple(None if array is None else array[rows] for array in arrays) for rows in parts]


def awkward_pieces(reference):
    """Sorted by label, and with an empty piece and a piece of one row."""
    order = np.argsort(reference.y, kind="stable")
    return cut(reference, np.split(order, [1, len(order) // 4, len(order) // 4, 2 * len(order) // 3]))


def streamed(reference, pieces=None, source=None):
    pieces = awkward_pieces(reference) if pieces is None else pieces
    return from_chunks(
        source or (lambda: iter(pieces)),
        loss=reference.model().loss,
        l2=reference.l2,
        l1=reference.l1,
        intercept=reference.intercept,
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_raw_data_reaches_its_optimum(loss, penalty, seed):
    reference = raw_problem(loss, penalty, seed)
    model, optimum = streamed(reference), reference.optimum()
    for tol in (1e-3, 1e-8):
        assert_optimal(reference, sg.minimize(model, tol=tol), tol, optimum)


@pytest.mark.parametrize("loss", [*SMOOTH_LOSSES, 3.0])
def test_value_and_derivatives(loss):
    reference = small_problem(loss, density=0.5, extras=True, l2=0.1, l1=0.01)
    model, x = streamed(reference), np.cos(np.arange(reference.size)) / 3
    assert model.value(x) == pytest.approx(reference.value(x), rel=1e-13)
    np.testing.assert_allclose(model.gradient(x), reference.gradient(x), atol=1e-13)
    np.testing.assert_allclose(model.hessian(x), reference.hessian(x), atol=1e-13)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize(
    "method",
    [
        sg.Newton(),
        sg.ProxNewton(),
        sg.GradientDescent(),
        sg.TrustRegion(),
        sg.CubicNewton(),
        sg.NewtonCG(),
        sg.NewtonCG("diagonal"),
        *map(sg.LBFGS, ["auto", None, "diagonal", "sampled", "cholesky"]),
    ],
    ids=repr,
)
def test_batch_methods(method, loss):
    reference = small_problem(loss, extras=True, l2=0.05)
    assert_optimal(reference, sg.minimize(streamed(reference), method))


def test_a_method_that_needs_the_rows_names_one_that_does_not():
    with pytest.raises(ValueError, match=r"held in memory.*LBFGS"):
        sg.minimize(streamed(small_problem("logistic", l2=0.1)), sg.SAGA())
    with pytest.raises(ValueError, match=r"in any order.*LBFGS"):
        sg.minimize(streamed(small_problem("logistic", l2=0.1)), sg.SVRG())
    with pytest.raises(ValueError, match="squared_hinge"):
        sg.minimize(streamed(small_problem("hinge", l2=0.1)))


def test_a_nonconvex_loss_reaches_the_same_stationary_point():
    reference = small_problem(3.0, rows=200, l2=0.1)
    result = sg.minimize(streamed(reference))
    assert result.converged
    assert result.fun == pytest.approx(sg.minimize(reference.model()).fun, rel=1e-8)


def test_pieces_may_mix_storages_and_change_from_pass_to_pass():
    reference = small_problem("poisson", rows=200, extras=True)
    reference.X[:100, 2] = 0
    reference = replace(reference, X=reference.X + np.array([1e5, 0, 0, 0, 0]))
    rng = np.random.default_rng(0)

    def source():
        for X, *rest in cut(reference, np.array_split(rng.permutation(200), rng.integers(2, 60))):
            yield [np.array, sparse.csr_array, sparse.coo_array, pd.DataFrame][rng.integers(4)](X), *rest

    assert_optimal(reference, sg.minimize(streamed(reference, source=source)))


def test_arrow_tables_of_mixed_types():
    reference = small_problem("logistic", features=3)
    columns = [
        reference.X[:, 0].astype(np.float32),
        (9 * reference.X[:, 1]).astype(int),
        reference.X[:, 2] > 0,
    ]
    table = pa.table([*columns, reference.y], list("abcy"))
    reference = replace(reference, X=np.column_stack(columns))
    parts = [table[:0], *table[:20].to_batches(7), pa.concat_tables([table[20:30], table[30:]])]
    pieces = [(part.drop_columns("y"), part["y"]) for part in parts]
    assert_optimal(reference, sg.minimize(streamed(reference, pieces)))


def test_a_piece_of_weight_zero_counts_as_deleted():
    reference = small_problem("softmax", extras=True)
    junk = np.full((3, 5), 1e9), np.zeros(3), np.zeros(3), np.zeros((3, 3))
    model = streamed(reference, [junk, *awkward_pieces(reference), junk])
    assert model.n_samples == 60
    assert_optimal(reference, sg.minimize(model))


@pytest.mark.parametrize("loss", ["squared", "huber", "logistic"])
def test_timestamps_keep_their_digits(loss):
    plain = small_problem(loss, rows=300, features=1)
    X = np.round(plain.X * 1e5)
    order = np.argsort(X[:, 0])
    shifted = replace(plain, X=X + 1.6e12)
    result = sg.minimize(streamed(shifted, cut(shifted, np.array_split(order, 7))))
    assert_optimal(shifted, result, optimum=replace(plain, X=X).optimum())


def test_least_squares_on_powers_matches_qr():
    t = np.linspace(1, 2, 200)
    X, y = t[:, None] ** np.arange(1, 9), np.sin(20 * t)
    reference = Reference(np.hstack([X, X[:, :1]]), y, "squared")
    assert_optimal(reference, sg.minimize(streamed(reference)), optimum=Reference(X, y, "squared").optimum())


def test_least_squares_gets_its_last_digits():
    reference = small_problem("squared", rows=300, features=80)
    exact = np.linalg.lstsq(reference.A, reference.y)[0]
    np.testing.assert_allclose(sg.minimize(streamed(reference)).x, exact, atol=1e-13)


@pytest.mark.parametrize("correlation", [0, 1e4])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_single_precision_sums_do_not_limit_accuracy(loss, correlation):
    reference = small_problem(loss, rows=1000, features=70, l2=1e-6)
    reference = replace(reference, X=reference.X + correlation * reference.X[:, :1] + 1e3)
    assert_optimal(reference, sg.minimize(streamed(reference), sg.LBFGS("sampled")))


@pytest.mark.parametrize(
    ("x", "y", "loss"),
    [
        ([-2, -1, 1, 2], [0, 0, 1, 1], "logistic"),
        ([0, 0, 0, 1, 1], [0, 1, 0, 1, 1], "logistic"),
        ([0, 0, 0, 1, 1], [2, 1, 3, 0, 0], "poisson"),
        ([1, 2, 3, 4], [1, 1, 1, 1], "logistic"),
    ],
)
def test_separable_rows_have_no_optimum(x, y, loss):
    with pytest.warns(sg.ConvergenceWarning, match="no finite optimum"):
        result = sg.minimize(streamed(Reference(np.array(x, float)[:, None], y, loss)))
    assert result.status is sg.Status.NO_OPTIMUM


@pytest.mark.parametrize("outlier", [1e6, 1e12, -1e12])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_an_outlier_does_not_hide_the_optimum(loss, outlier):
    reference = small_problem(loss, rows=200, features=3)
    X = reference.X.copy()
    X[5, 0] = outlier
    reference = replace(reference, X=X)
    result = sg.minimize(streamed(reference))
    assert result.converged
    assert reference.value(result.x) <= sg.minimize(reference.model()).fun * (1 + 1e-8)


@pytest.mark.parametrize("penalty", [{"l2": 1e-3}, {"l1": 1e-3}])
def test_wide_data(penalty):
    """Its Hessian would take 80 GB."""
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((300, 100_000), density=3e-4, rng=rng, format="csr"), rng.integers(0, 2, 300)
    model = from_chunks(lambda: [(X[:100], y[:100]), (X[100:], y[100:])], loss="logistic", **penalty)
    result = sg.minimize(model)
    assert result.converged
    in_memory = sg.minimize(sg.LinearModel(X, y, loss="logistic", **penalty), tol=1e-10)
    assert result.fun == pytest.approx(in_memory.fun, rel=1e-8)


@pytest.mark.parametrize("loss", ["poisson", "softmax"])
def test_rows_that_an_early_sample_misses_are_not_missed_in_the_end(loss):
    reference = small_problem(loss, rows=12_000, features=260, l2=1e-9)
    X = reference.X.copy()
    X[:, 1] = X[:, 0]
    X[::1000, 1] += 1e-2 * np.cos(np.arange(12))
    reference = replace(reference, X=X)
    result = sg.minimize(streamed(reference), sg.LBFGS("sampled"))
    assert result.converged
    assert result.fun == pytest.approx(sg.minimize(reference.model(), tol=1e-11).fun, rel=1e-8)


def test_a_path_of_penalties():
    reference = small_problem("logistic", rows=200, l1=1.0, l2=0.1)
    ours, theirs = sg.path(streamed(reference), 5), sg.path(reference.model(), 5)
    np.testing.assert_allclose(ours.strengths, theirs.strengths)
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-3)


def test_fashion_shirt_takes_few_passes(data_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    import datasets

    try:
        X, y = datasets.fashion_shirt()
    except datasets.MissingData as reason:
        pytest.skip(str(reason))
    pieces = np.array_split(np.argsort(y, kind="stable"), 12)
    model = from_chunks(lambda: ((X[rows], y[rows]) for rows in pieces), loss="logistic", l2=1 / len(y))
    result = sg.minimize(model, tol=1e-6)
    assert result.converged
    assert result.fun == pytest.approx(0.17225966, rel=1e-6)
    assert 1 + result.n_passes <= 15


def test_passes_are_few_and_counted():
    reference = small_problem("logistic", rows=2000, features=30, l2=1e-4)
    pieces, calls = awkward_pieces(reference), []
    result = sg.minimize(streamed(reference, source=lambda: calls.append(1) or iter(pieces)))
    assert len(calls) == result.n_passes + 1 <= 8


# Stochastic gradient.


@pytest.mark.parametrize(
    "method", [sg.SGD(), sg.SGD(batch_size=8), sg.Adam(), sg.AdaGrad(), sg.RMSProp()], ids=repr
)
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_stochastic_defaults_come_close(loss, method):
    reference = small_problem(loss, rows=5000, density=0.5, extras=True, l2=1e-3)
    reference = replace(reference, X=sparse.csr_array(reference.X * np.array([1e3, 1, 1, 1, 1e-2])))
    model = streamed(reference, cut(reference, np.split(np.arange(5000), [700, 700, 3000])))
    result = sg.minimize(model, method)
    assert result.n_passes == 10
    assert result.fun == pytest.approx(reference.value(result.x))
    assert result.fun == pytest.approx(reference.optimum(), rel=1e-2)


def test_textbook_sgd_carries_its_state_across_pieces():
    """Pieces of one row leave no order to choose."""
    reference = small_problem("logistic", rows=12, extras=True, l2=0.1)
    model = streamed(reference, cut(reference, np.arange(12)[:, None]))
    method = sg.SGD(step=sg.schedules.Diminishing(2.0, 10.0), momentum=0.5, average=True)
    x, velocity, iterates = np.zeros(6), np.zeros(6), []
    for k in range(1, 31):
        velocity = 0.5 * velocity - 2 / (10 + k) * reference.gradient(x, np.array([(k - 1) % 12]))
        iterates.append(x := x + velocity)
    result = sg.minimize(model, method, max_epochs=2.5)
    assert result.n_iter == 30
    np.testing.assert_allclose(result.x, np.mean(iterates, axis=0), atol=1e-14)


def test_watching_sgd_does_not_change_it():
    model = streamed(small_problem("squared", rows=200))
    plain = sg.minimize(model, sg.SGD(batch_size=3), max_epochs=3)
    watched = sg.minimize(model, sg.SGD(batch_size=3), max_epochs=3, record=[1, 17, 18, 100])
    np.testing.assert_array_equal(plain.x, watched.x)


# Reading.


def test_at_most_two_pieces_are_alive():
    reference = small_problem("logistic", rows=400)
    alive, most = [], 0

    def fresh(rows):
        nonlocal most
        X = reference.X[rows]
        alive.append(weakref.ref(X))
        most = max(most, sum(ref() is not None for ref in alive))
        return X, reference.y[rows]

    gc.disable()
    try:
        model = streamed(reference, source=lambda: map(fresh, np.split(np.arange(400), 8)))
        sg.minimize(model)
        sg.minimize(model, sg.SGD(0.01), max_epochs=2)
    finally:
        gc.enable()
    assert most == 2


def test_the_next_piece_is_read_while_the_last_is_in_use(monkeypatch):
    reference = small_problem("squared")
    pieces, is_reading_second = cut(reference, np.split(np.arange(60), 2)), threading.Event()

    def source():
        time.sleep(0.05)  # A quick source is not worth a second thread.
        yield pieces[0]
        is_reading_second.set()
        yield pieces[1]

    model = streamed(reference, source=source)
    is_reading_second.clear()
    compile_loss, overlaps = type(model.loss)._compiled, []

    def slow_compile(loss, outputs):
        if threading.current_thread() is not threading.main_thread():
            overlaps.append(is_reading_second.wait(10))
        return compile_loss(loss, outputs)

    monkeypatch.setattr(type(model.loss), "_compiled", slow_compile)
    assert model.value(np.zeros(6)) == pytest.approx(reference.value(np.zeros(6)))
    assert overlaps == [True, True]


def test_a_source_may_refill_one_buffer():
    reference = small_problem("logistic", rows=4000)
    X, y = np.empty((500, 5)), np.empty(500)

    def source():
        for X[:], y[:], _, _ in cut(reference, np.split(np.arange(4000), 8)):
            yield X, y

    model = streamed(reference, source=source)
    assert_optimal(reference, sg.minimize(model))
    apart = streamed(reference, cut(reference, np.split(np.arange(4000), 8)))
    runs = [sg.minimize(each, sg.SGD(0.01), max_epochs=1, record=[100]) for each in (model, apart)]
    np.testing.assert_array_equal(runs[0].x, runs[1].x)


def test_a_source_is_read_on_the_callers_thread():
    reference = small_problem("squared", features=2)
    database = sqlite3.connect(":memory:")
    database.execute("create table data (a, b, y)")
    database.executemany("insert into data values (?, ?, ?)", np.c_[reference.X, reference.y].tolist())

    def source():
        cursor = database.execute("select * from data")
        while rows := cursor.fetchmany(25):
            yield [row[:2] for row in rows], [row[2] for row in rows]

    assert_optimal(reference, sg.minimize(streamed(reference, source=source)))
    database.close()


def test_memory_maps_are_not_copied(tmp_path):
    reference = small_problem("logistic", rows=4000, features=200, l2=0.01)
    np.save(tmp_path / "X.npy", reference.X)
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), reference.y
    tracemalloc.start()
    whole = sg.minimize(sg.LinearModel(X, y, loss="logistic", l2=0.01))
    halves = sg.minimize(
        from_chunks(lambda: [(X[:2000], y[:2000]), (X[2000:], y[2000:])], loss="logistic", l2=0.01)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert halves.fun == pytest.approx(whole.fun, rel=1e-8)


# Bad sources.

X, y = np.array([[1.0, 2], [3, 5], [4, 1], [0, 2]]), np.array([0.0, 1, 0, 1])


@pytest.mark.parametrize(
    ("pieces", "error", "message"),
    [
        ([], ValueError, "empty"),
        ([(X[:0], y[:0])], ValueError, "empty"),
        ([X], TypeError, r"piece 0: expected \(X, y\)"),
        ([(X, y), (X, y[:3])], ValueError, "piece 1: y must have shape"),
        ([(X, y), (X[:, :1], y)], ValueError, "number of columns changed between pieces, from 2 to 1"),
        ([(pd.DataFrame(X), y), (pd.DataFrame(X)[[1, 0]], y)], ValueError, "column names changed"),
        ([(X, y), (X * [1, np.nan], y)], ValueError, "piece 1: X must be finite.*row 0, column 1"),
        ([(pa.table({"a": [1, None]}), y[:2])], ValueError, "row 1, column 0 is NaN"),
        ([(pa.table({"a": ["b", "c"]}), y[:2])], ValueError, "piece 0: X must be .* numbers"),
        ([(X, y), (X, 2 * y - 1)], ValueError, "code y in different ways"),
        ([(X, y, -y, None)], ValueError, "piece 0: sample_weight must be nonnegative"),
        ([(X, y, 0 * y, None)], ValueError, "zero in every row"),
    ],
)
def test_bad_pieces_are_refused_at_once(pieces, error, message):
    with pytest.raises(error, match=message):
        from_chunks(lambda: iter(pieces), loss="logistic")


def test_bad_arguments_are_refused_before_reading():
    with pytest.raises(TypeError, match="returns a fresh iterator"):
        from_chunks(iter([(X, y)]), loss="logistic")
    with pytest.raises(ValueError, match="l2"):
        from_chunks(pytest.fail, loss="logistic", l2=-1)


@pytest.mark.parametrize("method", [None, sg.SGD(0.1)])
@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([], "fresh iterator"),
        ([(X, y), (X, y)], "8 rows, not 4"),
        ([(X, y[::-1])], "other values"),
        ([(-X, y)], "other values"),
        ([(X[:, ::-1], y)], "other values"),
        ([(np.nextafter(X, 2), y)], "other values"),
        ([(X, y, y + 1, None)], "other values"),
        ([(X, y, None, np.ones((4, 2)))], "other classes or offsets"),
        ([(X, 5 * y)], "other classes or offsets"),
        ([(np.hstack([X, X]), y)], "number of columns"),
    ],
)
def test_a_source_that_changes_is_caught(later, message, method):
    passes = iter([[(X, y)]])
    model = from_chunks(lambda: next(passes, later), loss="softmax", l2=0.1)
    with pytest.raises(ValueError, match=message):
        sg.minimize(model, method)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_reaches_the_caller_and_leaves_the_model_usable(error):
    calls = []

    def source():
        calls.append(1)
        yield X, y
        if len(calls) == 3:
            raise error("the disk is gone")
        yield X + 1, y

    model, threads = from_chunks(source, loss="logistic", l2=0.1), threading.active_count()
    with pytest.raises(error, match="(?s)disk is gone" + (".*reading piece 1" if error is OSError else "")):
        sg.minimize(model)
    assert threading.active_count() == threads
    assert sg.minimize(model).converged
