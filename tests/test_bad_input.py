"""Bad input gets an error that names the argument and the row."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sgfast as sg
from sgfast import schedules

X = np.arange(1.0, 13).reshape(4, 3)
y = np.array([0.0, 1, 1, 0])


def spoilt(array, place, value):
    array = np.array(array)
    array[place] = value
    return array


def corrupt(format, **arrays):
    matrix = sparse.csr_array(X).asformat(format)
    for name, (place, value) in arrays.items():
        getattr(matrix, name)[place] = value
    return matrix


BAD_MODELS = [
    ({"X": spoilt(X, (2, 1), np.nan)}, "X .*row 2, column 1 is NaN"),
    ({"X": spoilt(X, (3, 2), -np.inf).astype(np.float32)}, "X .*row 3, column 2 is infinite"),
    ({"X": np.asfortranarray(spoilt(X, (0, 2), np.nan))}, "X .*row 0, column 2"),
    ({"X": sparse.csc_array(spoilt(X, (2, 1), np.nan))}, "X .*row 2, column 1 is NaN"),
    ({"X": np.ma.masked_equal(X, 5)}, "X .*row 1, column 1"),
    ({"X": spoilt(X.astype(object), (1, 0), None)}, "X .*row 1, column 0"),
    ({"X": pd.DataFrame({"a": pd.array([1, None, 2, 3], "Int64"), "b": y})}, "X .*(missing|row 1)"),
    ({"X": pd.DataFrame({"a": list("abcd")})}, "X must .*numbers"),
    ({"X": X + 0j}, "X must hold real numbers"),
    ({"X": sparse.csr_array(X + 1j)}, "X must hold real numbers"),
    ({"X": [[1, 2], [3], [4], [5]]}, "X must be a rectangular"),
    ({"X": None}, "X must"),
    ({"X": X[:, 0]}, "X must have two dimensions"),
    ({"X": X[None]}, "X must have two dimensions"),
    ({"X": X[:0], "y": y[:0]}, "X is empty"),
    ({"X": sparse.csr_array((4, 0))}, "X is empty"),
    ({"X": corrupt("csr", indices=(7, 3))}, "corrupt CSR.*row 2 has column index 3"),
    ({"X": corrupt("csr", indices=(3, -1))}, "corrupt CSR.*row 1 has column index -1"),
    ({"X": corrupt("csr", indptr=(2, 1))}, "corrupt CSR.*decreases at row 1"),
    ({"X": corrupt("csr", indptr=(4, 10**6))}, "corrupt CSR"),
    ({"X": corrupt("csr", indptr=(0, -5))}, "corrupt CSR"),
    ({"X": corrupt("csc", indices=(0, 10**6))}, "corrupt CSC"),
    ({"X": corrupt("coo", row=(0, 10**6))}, "corrupt COO"),
    ({"y": spoilt(y, 3, np.nan)}, "y .*row 3 is NaN"),
    ({"y": y[:3]}, r"y must have shape \(4,\)"),
    ({"y": X}, "y must have shape"),
    ({"y": list("abab")}, "y must hold real numbers"),
    ({"y": [0, 1, 2, 0]}, "y .*logistic.*row 2 is 2"),
    ({"y": [0, 1, -1, 0]}, "y .*logistic.*row 2 is -1"),
    ({"y": [0, 1, 0.5, 0], "loss": "hinge"}, "y .*hinge.*row 2"),
    ({"y": [1, 1, 2, 1], "loss": "squared_hinge"}, "y .*squared_hinge.*row 2"),
    ({"y": [0, -1, 2, 0], "loss": "poisson"}, "y .*poisson.*row 1"),
    ({"y": [1, 2, 3, 0], "loss": "gamma"}, "y .*gamma.*row 3"),
    ({"y": [0, 1.5, 2, 0], "loss": "softmax"}, "y .*softmax.*row 1"),
    ({"y": [0, 1, -1, 0], "loss": "softmax"}, "y .*softmax.*row 2"),
    ({"y": [0, 1, 2, 1e15], "loss": "softmax"}, "y .*softmax.*row 3"),
    ({"loss": "log"}, "loss must .*logistic"),
    ({"loss": sg.losses.Huber}, "loss must"),
    ({"sample_weight": [1, 1, -1, 1]}, "sample_weight .*row 2 is -1"),
    ({"sample_weight": [1, np.inf, 1, 1]}, "sample_weight .*row 1"),
    ({"sample_weight": [0, 0, 0, 0]}, "sample_weight .*zero in every row"),
    ({"sample_weight": [1, 1]}, "sample_weight must have shape"),
    ({"offset": [0, 0, 0, np.nan]}, "offset .*row 3"),
    ({"offset": y, "loss": "softmax"}, r"offset must have shape \(4, 2\)"),
    ({"l2": -1}, "l2 must .*at least 0"),
    ({"l2": np.nan}, "l2 must"),
    ({"l2": None}, "l2 must be a number"),
    ({"l1": np.inf}, "l1 must be finite"),
    ({"l1": [1, -1, 1]}, "l1 .*feature 1"),
    ({"l1": [1, 1, 1, 1]}, r"l1 must have shape \(3,\)"),
    ({"intercept": "no"}, "intercept must"),
]


@pytest.mark.parametrize(("change", "complaint"), BAD_MODELS, ids=[complaint for _, complaint in BAD_MODELS])
def test_bad_models(change, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        sg.LinearModel(**{"X": X, "y": y, "loss": "logistic", **change})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row", [0, 1500, 3000])
def test_no_thread_or_vector_lane_overlooks_a_nan(row, dtype):
    large = np.ones((3001, 67), dtype)
    for column in (0, 13, 66):
        with pytest.raises(ValueError, match=f"row {row}, column {column} is NaN"):
            sg.LinearModel(spoilt(large, (row, column), np.nan), np.ones(3001), loss="squared")


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *(("problem", value) for value in (None, X, len)),
        *(("method", value) for value in ("sgd", sg.SGD)),
        *(("x0", value) for value in ([0, 0, 0], [0, 0, np.nan, 0], "zeros")),
        *(("tol", value) for value in (-1, np.nan, "1e-3")),
        *(("max_iter", value) for value in (-1, 2.5, True)),
        *(("max_epochs", value) for value in (-1, np.nan)),
        *(("seed", value) for value in (-1, 2**64, 0.5)),
        *(("n_threads", value) for value in (0, 10**6)),
        *(("record", value) for value in (5, [-1], [0.5], [[1]])),
        ("max_time", -1),
        ("callback", 3),
        ("progress", "yes"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_arguments_of_minimize(argument, value):
    with pytest.raises((ValueError, TypeError), match=f"{argument} must"):
        sg.minimize(**{"problem": sg.LinearModel(X, y, loss="logistic"), argument: value})


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        *((sg.SGD, "step", value) for value in (0, -1, np.inf, "auto")),
        *((sg.SGD, "batch_size", value) for value in (0, 1.5)),
        *((sg.SGD, "momentum", value) for value in (-0.1, 1)),
        *((sg.SGD, "preconditioner", value) for value in ("ilu", [1, 2], [[1, 2], [2, 1]], [[1, 1], [0, 1]])),
        (sg.SGD, "sampling", "cyclic"),
        (sg.SGD, "average", "yes"),
        (sg.GradientDescent, "step", -1),
        (sg.SAGA, "step", np.nan),
        (sg.SAGA, "preconditioner", "cholesky"),
        (sg.LBFGS, "memory", 0),
        (sg.NewtonCG, "hessian_fraction", 2),
        (sg.NewtonCG, "max_cg", 0),
        (schedules.Constant, "value", 0),
        (schedules.Diminishing, "beta", -1),
        (schedules.Polynomial, "initial", np.nan),
        (schedules.StepDecay, "initial", -1),
        (sg.losses.Huber, "delta", 0),
        (sg.losses.Tweedie, "power", 0.5),
        (sg.losses.Tweedie, "power", np.nan),
        (sg.losses.Softmax, "classes", 2.5),
    ],
)
def test_bad_fields(kind, field, value):
    with pytest.raises((ValueError, TypeError), match=field):
        kind(**{field: value})


@pytest.mark.parametrize(
    ("method", "complaint"),
    [
        (sg.SGD(lambda k: 3.5 - k), "step .*-0.5 at update 4"),
        (sg.SGD(lambda k: np.ones(2)), "one number for each k"),
        (sg.SGD(0.1, lambda k: np.nan * k), "batch_size .*update 1"),
        (sg.SGD(0.1, preconditioner=np.eye(3)), r"preconditioner must have shape \(4, 4\)"),
        (sg.LBFGS(np.eye(5)), r"preconditioner must have shape \(4, 4\)"),
    ],
)
def test_faults_that_show_only_in_a_run(method, complaint):
    with pytest.raises(ValueError, match=complaint):
        sg.minimize(sg.LinearModel(X, y, loss="logistic"), method)


@pytest.mark.parametrize("name", ["value", "gradient", "hessian", "split"])
def test_a_point_of_the_wrong_length(name):
    with pytest.raises(ValueError, match=r"x must have shape \(4,\)"):
        getattr(sg.LinearModel(X, y, loss="logistic"), name)([1, 2, 3])
