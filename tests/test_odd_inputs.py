"""Odd shapes, strides, types and values get a right answer or a clear error."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, Reference, assert_optimal, draw_targets, small_problem
from scipy import sparse

import sgfast as sg

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def long_indices(array):
    matrix = sparse.csr_array(array.astype(float))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def stored_zeros(array):
    matrix = sparse.csr_array(np.ones(array.shape))
    matrix.data[:] = array.ravel()
    return matrix


def contents(arguments):
    return [np.asarray(a.toarray() if sparse.issparse(a) else a, float).tolist() for a in arguments]


DENSE_FORMS = {
    "as is": np.array,
    "list": lambda a: a.tolist(),
    "Fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: a.repeat(3, axis=-1)[..., ::3],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "misaligned and read-only": misaligned,
    "object": lambda a: a.astype(object),
    "masked": np.ma.array,
    "frame": pd.DataFrame,
    "nullable frame": lambda a: pd.DataFrame(a.astype(float)).convert_dtypes(),
}
SPARSE_FORMS = {
    **{
        kind: lambda a, kind=kind: getattr(sparse, kind)(a.astype(float) if a.dtype == np.float16 else a)
        for kind in (
            "csr_array",
            "csr_matrix",
            "csc_array",
            "coo_array",
            "lil_matrix",
            "dok_array",
            "bsr_array",
        )
    },
    "long indices": long_indices,
    "stored zeros": stored_zeros,
}
FORMS = DENSE_FORMS | SPARSE_FORMS
TYPES = ["bool", "uint8", "int16", "int32", "uint64", "float16", "float32", "float64", "longdouble"]
METHODS = [
    *(kind() for kind in (sg.SGD, sg.SAGA, sg.SVRG, sg.SDCA, sg.GradientDescent, sg.AugmentedLagrangian)),
    *(kind() for kind in (sg.Newton, sg.NewtonCG, sg.LBFGS, sg.ProxNewton)),
    *(kind() for kind in (sg.AdaGrad, sg.Adam, sg.TrustRegion, sg.CubicNewton)),
    sg.SGD(0.1, batch_size=1000, momentum=0.5),
    sg.SGD(1.0, batch_size=3, sampling="replacement", average=True),
    sg.LBFGS("rows"),
    sg.NewtonCG("diagonal", hessian_fraction=1e-9, max_cg=1),
    sg.LBFGS(None, memory=1),
]


@seeded
@given(
    shape=st.tuples(st.sampled_from([1, 2, 9, 1001]), st.sampled_from([1, 2, 17])),
    dtype=st.sampled_from(TYPES),
    form=st.sampled_from(list(FORMS)),
    vector_form=st.sampled_from(list(DENSE_FORMS)),
)
def test_every_form_of_the_same_numbers_gives_the_same_fit(shape, dtype, form, vector_form):
    rng = np.random.default_rng(shape)
    X, (y, weights, offset) = rng.integers(4, size=shape).astype(dtype), rng.integers(1, 4, (3, shape[0]))
    reference = Reference(X, y, "poisson", l2=0.1, sample_weight=weights, offset=offset)
    held = FORMS[form](X), *(DENSE_FORMS[vector_form](vector) for vector in (y, weights, offset))
    before = contents(held)
    problem = sg.LinearModel(*held[:2], loss="poisson", l2=0.1, sample_weight=held[2], offset=held[3])
    result = sg.minimize(problem)
    assert result.converged
    assert reference.value(result.x) == pytest.approx(reference.optimum(), rel=1e-8, abs=1e-15)
    assert contents(held) == before


def test_a_read_only_memory_map_is_read_in_place(tmp_path):
    reference = small_problem("logistic")
    np.save(tmp_path / "X.npy", reference.X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    problem = sg.LinearModel(X, reference.y, loss="logistic")
    assert np.shares_memory(problem._matrix.values, X)
    assert_optimal(reference, sg.minimize(problem))


@pytest.mark.parametrize("form", ["as is", "csr_array"])
def test_large_integers_keep_their_digits(form):
    X = np.array([[2**24 + k] for k in range(4)], np.int32)
    result = sg.minimize(sg.LinearModel(FORMS[form](X), [0, 1, 2, 3], loss="squared"))
    assert_allclose(result.x, [1, -(2**24)], rtol=1e-12)


@pytest.mark.parametrize("dtype", [bool, np.int8])
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.csr_array])
def test_repeated_entries_add_up_without_overflow(kind, dtype):
    data = np.full(3, 100).astype(dtype)
    X = kind(
        (data, ([0, 0, 0], [0, 0, 0])) if kind is sparse.coo_array else (data, [0, 0, 0], [0, 3]), (1, 1)
    )
    assert_array_equal(sg.LinearModel(X, [-1], loss="squared").gradient([0, 0]), [3.0 * data[0], 1])


@st.composite
def small_models(draw, entries, weights, penalties):
    rows, features = draw(st.integers(1, 7)), draw(st.integers(1, 4))
    loss = draw(st.sampled_from(LOSSES))
    X = draw(arrays.arrays(float, (rows, features), elements=entries, fill=st.nothing()))
    y = draw_targets(np.random.default_rng(draw(st.integers(0, 20))), loss, np.zeros(7))[-rows:]
    if loss == "softmax":
        y[0] = max(y[0], 1)
    return Reference(
        draw(st.sampled_from([np.asarray, sparse.csr_array]))(X),
        y,
        loss,
        l2=draw(penalties),
        l1=draw(st.just(0.0) | penalties),
        intercept=draw(st.booleans()),
        sample_weight=draw(st.none() | arrays.arrays(float, rows, elements=weights)),
    )


@seeded
@given(small_models(st.integers(-2, 2), st.integers(1, 3), st.sampled_from([0.0, 1e-3, 1.0])))
def test_tiny_degenerate_problems(reference):
    """Ties, constant columns and single rows: the run ends at the infimum, attained or not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sg.ConvergenceWarning)
        result = sg.minimize(reference.model())
    can_escape = reference.loss in ("logistic", "softmax", "poisson", "tweedie")
    assert result.converged or (can_escape and result.status is sg.Status.NO_OPTIMUM), result.message
    if result.converged:
        with np.errstate(all="ignore"):
            assert reference.value(result.x) <= reference.optimum() * (1 + 1e-8) + 1e-14


EXTREMES = [0.0, 1.0, 3.0, 5e-324, 1e-200, 1e-130, 1e-20, 1e20, 1e130]


@seeded
@given(
    small_models(
        st.sampled_from([*EXTREMES, -1.0, -1e-130, -1e130]),
        st.sampled_from(EXTREMES[1:]),
        st.sampled_from(EXTREMES),
    ),
    st.none() | st.sampled_from(METHODS),
)
def test_extreme_values(reference, method):
    """A run may give up on these, but only with a finite point, and it never claims more than it has."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sg.ConvergenceWarning)
        try:
            result = sg.minimize(reference.model(), method, max_iter=300)
        except ValueError as error:
            assert re.search("too small to square|sample_weight spans|l[12] (must|is)| needs ", str(error))
            return
    assert np.isfinite(result.x).all()
    assert np.isfinite(result.fun)
    if result.converged:
        assert result.fun <= reference.value(np.zeros(reference.size)) * (1 + 1e-8) + 1e-14
