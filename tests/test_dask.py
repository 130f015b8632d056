"""Dask input, on a cluster of two worker processes on the loopback interface."""

import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import SMOOTH_LOSSES, assert_optimal, small_problem
from scipy import sparse

import sgfast as sg
from sgfast.pieces import cluster as cluster_module
from sgfast.pieces.dask_input import distinct, map_rows

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

UNEVEN = (1, 0, 19, 7, 0, 33)


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def blocks(array, lengths=UNEVEN):
    return None if array is None else da.from_array(array, (lengths, *array.shape[1:]), asarray=False)


def spread(reference, **replaced):
    arrays = {name: blocks(getattr(reference, name)) for name in ("X", "y", "sample_weight", "offset")}
    return sg.LinearModel(**arrays | replaced, loss=reference.model().loss, l2=reference.l2, l1=reference.l1)


@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
def test_uneven_and_empty_blocks(client, loss):
    reference = small_problem(loss, extras=True, l2=0.01)
    reference = replace(reference, X=reference.X * [1, 1e4, 1, 1, 1e-3] + [1e6, 0, 0, 0, 0])
    assert_optimal(reference, sg.minimize(spread(reference)))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_sparse_blocks_with_l1(client, loss):
    reference = small_problem(loss, density=0.5, l1=0.02)
    assert_optimal(reference, sg.minimize(spread(reference)))


def test_arrays_are_aligned_with_the_blocks_of_x(client):
    reference = small_problem("poisson", extras=True)
    model = spread(
        reference,
        X=da.from_array(reference.X, (25, 2)),
        y=da.from_array(reference.y, 7),
        sample_weight=list(reference.sample_weight),
    )
    assert isinstance(model, sg.LinearModel)
    assert_optimal(reference, sg.minimize(model))


def test_frames_of_unknown_length(client):
    reference = small_problem("logistic", rows=90)
    table = pd.DataFrame(reference.X, columns=list("abcde")).assign(
        y=reference.y > 0, kept=np.arange(90) >= 40
    )
    frame = dd.from_pandas(table, npartitions=3).query("kept")
    kept = replace(reference, X=reference.X[40:], y=reference.y[40:], l2=0.1)
    for y in (frame["y"], kept.y):
        assert_optimal(kept, sg.minimize(sg.LinearModel(frame[list("abcde")], y, loss="logistic", l2=0.1)))


def test_wide_data(client):
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((60, 100_000), density=3e-4, rng=rng, format="csr"), rng.integers(0, 2, 60)
    result = sg.minimize(sg.LinearModel(blocks(X, (20, 40)), y, loss="logistic", l2=0.1))
    assert result.converged
    assert result.fun == pytest.approx(
        sg.minimize(sg.LinearModel(X, y, loss="logistic", l2=0.1)).fun, rel=1e-8
    )


def test_sums_go_through_a_tree_and_rows_stay_put(client, monkeypatch):
    monkeypatch.setattr(cluster_module, "_TASK_BYTES", 1)
    reference = small_problem("logistic", l2=0.01)
    model = spread(reference, X=blocks(reference.X, (3,) * 20))
    keys = {piece.key for piece in model._pieces._pieces}
    gather, gathered = client.gather, []
    monkeypatch.setattr(client, "gather", lambda futures: gathered.append(futures) or gather(futures))
    assert_optimal(reference, sg.minimize(model))
    assert all(len(futures) <= 2 and not keys & {future.key for future in futures} for futures in gathered)


def test_bad_input_names_its_cause(client):
    reference = small_problem("squared")
    with pytest.raises(ValueError, match="y must have 60 rows"):
        spread(reference, y=reference.y[:50])
    with pytest.raises(ValueError, match=r"piece \d: X must be finite"):
        spread(reference, X=blocks(reference.X * np.nan))
    with pytest.raises(ValueError, match="LBFGS"):
        sg.minimize(spread(reference), sg.SGD())


def test_without_a_client_the_blocks_are_streamed():
    reference = small_problem("softmax", extras=True, l2=0.01)
    assert_optimal(reference, sg.minimize(spread(reference)))


def test_lazy_helpers():
    X = np.arange(120.0).reshape(60, 2)
    for data in (blocks(X), da.from_array(X, (9, 1)), dd.from_pandas(pd.DataFrame(X), npartitions=3)):
        np.testing.assert_array_equal(
            map_rows(lambda block: block.max(axis=1), data, float).compute(), X[:, 1]
        )
        np.testing.assert_array_equal(
            map_rows(lambda block: block[:, [0] * 3], data, float, 3).compute(), X[:, [0] * 3]
        )
    assert list(distinct(dd.from_pandas(pd.Series(list("cabca")), npartitions=2))) == list("abc")


def test_a_worker_killed_in_the_middle_of_a_fit(client):
    reference = small_problem("logistic", extras=True, l2=1e-3)
    model = spread(reference)
    holders = client.who_has(model._pieces._pieces)
    victim = min(min(workers) for workers in holders.values())
    process = client.run(os.getpid, workers=[victim])[victim]

    def kill(state):
        if state.n_iter == 1:
            os.kill(process, signal.SIGKILL)

    result = sg.minimize(model, callback=kill)
    assert result.n_iter > 1
    assert victim not in client.nthreads()
    assert_optimal(reference, result)


def test_the_example_fits_one_model_in_two_ways():
    example = Path(__file__).parents[1] / "examples" / "large_data.py"
    output = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    streamed, spread_out = map(float, re.findall(r"CONVERGED, fun=([\d.]+)", output))
    assert streamed == pytest.approx(spread_out, rel=1e-8)
