"""Every way of holding the same numbers gives the same fit and the same predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from sgfast import estimators as est
from sgfast._matrix import as_matrix
from sgfast._threads import using_threads

TYPES = [*"dfegbhilBHIL?", ">f8", ">i4"]
SHAPES = [(1, 5), (7, 1), (3, 20_000), (1100, 21), (12_000, 11)]


def unaligned(X):
    room = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    room[:] = X
    return room


def mixed_columns(X):
    return {str(j): X[:, j].astype("dlfi"[j % 4]) for j in range(X.shape[1])}


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "gaps": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "backwards columns": lambda X: np.asfortranarray(X[::-1, ::-1])[::-1, ::-1],
    "unaligned": unaligned,
}
CONTAINERS = {
    "pandas": lambda X: pd.DataFrame(X, columns=list(mixed_columns(X))),
    "pandas view": lambda X: pd.DataFrame(X, columns=list(mixed_columns(X)), copy=False),
    "mixed pandas": lambda X: pd.DataFrame(mixed_columns(X)),
    "mixed polars": lambda X: pl.DataFrame(mixed_columns(X)),
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
}


def assert_reads_as(X, numbers):
    rng = np.random.default_rng(0)
    for outputs in (1, 3):
        y = rng.normal(size=(len(numbers), outputs))
        model, plain = est.Ridge().fit(X, y), est.Ridge().fit(numbers, y)
        if not sparse.issparse(X):
            assert_allclose(model.coef_, plain.coef_, rtol=1e-9, atol=1e-12)
        model.coef_ = rng.normal(size=(outputs, numbers.shape[1]))
        terms = np.abs(numbers) @ np.abs(model.coef_.T) + np.abs(model.intercept_)
        errors = model.predict(X) - (numbers @ model.coef_.T + model.intercept_)
        assert (np.abs(errors) <= 1e-13 * terms).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", TYPES)
def test_arrays(dtype, layout):
    rng = np.random.default_rng(1)
    for shape in SHAPES:
        X = rng.integers(-128, 128, shape).astype(dtype)  # Unsigned types reach their top bit.
        assert_reads_as(LAYOUTS[layout](X), X.astype(float))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(1, 5), (1100, 21), (12_000, 11)])
def test_frames_and_sparse_formats(shape, container):
    X = np.random.default_rng(2).integers(-9, 9, shape).astype(float)
    X[:, 1] += 2**25  # Too many digits for float32.
    assert_reads_as(CONTAINERS[container](X), X)


@pytest.mark.parametrize("rows", [600, 12_000])
@pytest.mark.parametrize("name", [*LAYOUTS, *CONTAINERS])
def test_a_missing_value_is_named(name, rows):
    X, hold = np.random.default_rng(3).integers(1, 9, (rows, 10)).astype(float), (LAYOUTS | CONTAINERS)[name]
    model = est.Lasso(0.01).fit(hold(X), X[:, 0])
    y, X[rows - 2, 8] = X[:, 0], np.nan
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=rf"row {rows - 2}, column 8|column '8'.* row {rows - 2}"):
            call(hold(X))


@pytest.mark.parametrize("kind", [sparse.csc_array, sparse.coo_array])
def test_a_corrupt_matrix_is_refused_before_its_product(kind):
    X = np.random.default_rng(4).normal(size=(30, 3))
    model, corrupt = est.Ridge().fit(X, X[:, 0]), kind(X)
    (corrupt.indices if corrupt.format == "csc" else corrupt.coords[0])[5] = 10**6
    with pytest.raises(ValueError, match="corrupt"):
        model.predict(corrupt)


def test_a_frame_with_its_columns_in_another_order_is_refused():
    X = pd.DataFrame({"a": [1.0, 2, 4], "b": [0.0, 3, 1]})
    with pytest.raises(ValueError, match="same order"):
        est.Ridge().fit(X, X["a"]).predict(X[["b", "a"]])


@pytest.mark.parametrize("dtype", ["str", "string", "category", object])
def test_a_long_column_of_labels(dtype):
    rng = np.random.default_rng(5)
    X, names = rng.normal(size=(3000, 3)), np.array(["plum", "apple", "fig"], object)
    y = names[(X + rng.normal(size=X.shape)).argmax(axis=1)]
    plain = est.LogisticRegression().fit(X, y.astype(str))
    model = est.LogisticRegression().fit(X, pd.Series(y, dtype=dtype))
    assert model.classes_.tolist() == ["apple", "fig", "plum"]
    assert_array_equal(model.coef_, plain.coef_)
    y[7] = None
    with pytest.raises(ValueError, match="empty cell"):
        model.fit(X, pd.Series(y, dtype=dtype))


@pytest.mark.parametrize("classes", [2, 3, 17])
def test_probabilities_and_labels_of_many_rows(classes):
    rng = np.random.default_rng(6)
    model = est.LogisticRegression().fit(rng.normal(size=(90, 4)), np.arange(90) % classes)
    X = rng.normal(size=(30_001, 4)) * 10 ** rng.uniform(-2, 3, (30_001, 1))
    scores = model.decision_function(X)
    scores = np.column_stack([0 * scores, scores]) if classes == 2 else scores
    assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1), rtol=1e-13, atol=1e-300)
    assert_array_equal(model.predict(X), scores.argmax(axis=1))


@pytest.mark.parametrize("shape", [(40_000, 30), (30, 40_000), (25_000, 3000), (150_000, 1)], ids=str)
@pytest.mark.parametrize(("dtype", "index_type"), [("d", np.int32), ("f", np.int64), ("b", np.int32)])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_large_csc_becomes_the_same_csr(shape, dtype, index_type, is_sorted):
    rng = np.random.default_rng(0)
    rows, columns = ((size * rng.random(250_000) ** 2).astype(int) for size in shape)
    X = sparse.csc_array((rng.integers(1, 3, 250_000), (rows, columns)), shape).astype(dtype)
    X = X if is_sorted else X[::-1]
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    before, expected = X.indices.copy(), X.tocsr()
    for threads in (1, 3):
        with using_threads(threads):
            matrix = as_matrix(X)
        assert_array_equal(matrix.starts, expected.indptr)
        assert_array_equal(matrix.columns, expected.indices)
        assert_array_equal(matrix.values, expected.data)
    assert_array_equal(X.indices, before)
