"""The compiled losses and matrix products against NumPy. Worth running under every SGFAST_ISA."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import LOSSES, SMOOTH_LOSSES, Reference, draw_targets, loss_terms, small_problem
from scipy import sparse

import sgfast as sg
from sgfast._matrix import as_matrix
from sgfast._native import core
from sgfast._threads import using_threads

STORAGES = ["float64", "float32", "float64 int32", "float64 int64", "float32 int32", "float32 int64"]
# Either side of the vector widths and block sizes, and large enough for threads.
SHAPES = [(1, 1), (3, 2), (7, 9), (33, 17), (21, 128), (257, 31), (9, 1100), (2501, 131)]


def random_matrix(rng, shape, storage):
    """With empty rows and columns if it is sparse, and a first column far from 0."""
    value_type, _, index_type = storage.partition(" ")
    X = rng.normal(size=shape).astype(value_type)
    if not index_type:
        X[:, 0] += 10
        return X
    X *= rng.random(shape) < 0.4
    X[1::5], X[:, 1::7] = 0, 0
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    return X


def assert_close(actual, expected, tolerance=1e-12):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("storage", STORAGES)
def test_products(storage, shape):
    rng = np.random.default_rng(0)
    X = random_matrix(rng, shape, storage)
    for outputs, intercept, threads in [
        (1, False, 1),
        (1, True, 3),
        (2, True, 2),
        (5, False, 3),
        *((outputs, True, 1) for outputs in (3, 4, 7, 9, 16, 17, 19)),
    ]:
        reference = Reference(X, np.zeros(shape[0]), "squared", intercept=intercept)
        whole, chosen = reference.model()._design(), rng.integers(shape[0], size=shape[0] + 2)
        for design, A in [(whole, reference.A), (whole.select(chosen), reference.A[chosen])]:
            W, R = rng.normal(size=(A.shape[1], outputs)), rng.normal(size=(len(A), outputs))
            with using_threads(threads):
                assert_close(design.multiply(W.ravel(), outputs), (A @ W).ravel())
                assert_close(design.multiply_transposed(R.ravel(), outputs), (A.T @ R).ravel())


@pytest.mark.parametrize("features", [*range(1, 34), 47, 48, 60, 254, 255, 256, 300])
@pytest.mark.parametrize("storage", STORAGES[:3])
def test_gram_matrices_of_every_width(storage, features):
    rng = np.random.default_rng(0)
    X = random_matrix(rng, (700, features), storage)
    design, is_sparse = as_matrix(X).design(True), sparse.issparse(X)
    rows, weights, shift = rng.integers(700, size=601), rng.random(601), rng.normal(size=features)
    X, shift = (X.toarray(), 0 * shift) if is_sparse else (X, shift)
    A = np.column_stack([X[rows] - shift, np.ones(601)])
    for targets, threads in [(0, 1), (1, 3), (6, 2), (41, 1)]:
        Y, centre = rng.normal(size=(601, targets)), rng.normal(size=targets)
        with using_threads(threads):
            sums = core.scatter(design.select(rows), weights, np.append(shift, centre), Y)
        assert_close(sums, np.hstack([A, Y - centre]).T * weights @ A)


@pytest.mark.parametrize("count", [*range(1, 27), 130])
@pytest.mark.parametrize("storage", STORAGES[:2])
def test_gram_matrices_of_every_number_of_rows(storage, count):
    rng = np.random.default_rng(0)
    X = random_matrix(rng, (40, 391), storage)
    rows, weights, shift = rng.integers(40, size=count), rng.random(391), rng.normal(size=391)
    Z = X[rows] - shift
    with using_threads(3):
        products = core.row_gram(core.Design(X, True).select(rows), shift, weights)
    assert_close(products, np.tril(Z * weights @ Z.T))


@pytest.mark.parametrize("shape", [shape for shape in SHAPES[1:] if shape[1] < 1000], ids=str)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_value_gradient_and_hessian(loss, storage, shape):
    rng = np.random.default_rng(1)
    rows, features = shape
    X, y = random_matrix(rng, shape, storage), draw_targets(rng, loss, np.zeros(rows))
    extras = {
        "intercept": False,
        "sample_weight": rng.random(rows) * (np.arange(rows) != 1),
        "offset": rng.normal(size=(rows, 3) if loss == "softmax" else rows),
        "l2": rng.random(features),
        "l1": rng.random(features),
    }
    for reference in (Reference(X, y, loss), Reference(X, y, loss, **extras)):
        problem, (x, v) = reference.model(), rng.normal(size=(2, reference.size)) / features
        hessian = reference.hessian(x)
        assert_close(problem.value(x), reference.value(x))
        assert_close(problem.gradient(x), reference.gradient(x))
        assert_close(problem.hessian(x), hessian)
        objective = problem._objective()
        assert_close(objective.curvature(objective.evaluate(x), 1.0).multiply(v), hessian @ v)


@pytest.mark.parametrize("features", [1, 95, 96, 300])
@pytest.mark.parametrize("storage", ["float64", "float32", "float64 int32", "one-hot"])
def test_the_exact_factor_inverts_the_hessian(storage, features):
    rng = np.random.default_rng(2)
    X = random_matrix(rng, (900, features), storage.replace("one-hot", "float64 int32"))
    if storage == "one-hot":  # These columns are eliminated before the rest are factored.
        X = sparse.hstack([X, sparse.csr_array(np.eye(200)[rng.integers(200, size=900)])], format="csr")
    reference = Reference(X, rng.random(900), "logistic", l2=0.01)
    x, v = rng.normal(size=(2, reference.size)) / reference.size
    objective = reference.model()._objective()
    with using_threads(3):
        curvature = objective.curvature(objective.evaluate(x), 1.0)
        factor = curvature.approximate(core.Approximation.EXACT_FACTOR, 0.0)
    # A large, well-conditioned dense Hessian is summed in single precision.
    accuracy = 1e-5 if features > 100 and not sparse.issparse(X) else 1e-8
    assert_allclose(factor.apply(reference.hessian(x) @ v), v, atol=accuracy * np.abs(v).max())


@pytest.mark.parametrize("loss", [*LOSSES, 0.0, -1.0, 1.001, 1.999, 3.0])
def test_losses_row_by_row(loss):
    rng = np.random.default_rng(3)
    y = draw_targets(rng, loss, rng.normal(size=1003)).astype(float)
    outputs = 3 if loss == "softmax" else 1
    z = rng.normal(size=(1003, outputs)) * np.geomspace(1e-3, 20, 1003)[:, None]
    compiled = Reference(np.ones((1003, 1)), y, loss).model().loss._compiled(outputs)
    value, slope, curvature = compiled.evaluate(y, z.ravel())
    expected = [terms.astype(float).ravel() for terms in loss_terms(loss, y, z.astype(np.longdouble))]
    assert_allclose(value, expected[0], rtol=1e-11, atol=1e-12)
    assert_allclose(slope, expected[1], rtol=1e-11, atol=1e-14)
    if loss in SMOOTH_LOSSES:
        assert_allclose(curvature, expected[2], rtol=1e-11)


@pytest.mark.parametrize("z", [30.0, 100.0, 250.0])
def test_small_losses_keep_their_digits(z):
    """Weak penalties on separable classes put the whole objective out here."""
    logistic = sg.LinearModel([[1.0]], [1], loss="logistic", intercept=False)
    softmax = sg.LinearModel([[1.0]], [1], loss="softmax", intercept=False)
    for problem, x in [(logistic, np.array([z])), (softmax, np.array([0, z]))]:
        assert_allclose([problem.value(x), -problem.gradient(x)[-1]], np.exp(-z), rtol=1e-12)
        assert problem.value(-1e9 * x) == pytest.approx(1e9 * z)


@pytest.mark.parametrize(
    ("loss", "y", "z"),
    [("logistic", 0.25, -np.log(3)), ("hinge", -1, -1), ("squared_hinge", 1, 1), ("huber", 2, 2)]
    + [(loss, 5, np.log(5)) for loss in ("poisson", "tweedie", "gamma", 3.0)],
)
def test_a_perfect_fit_scores_zero(loss, y, z):
    assert Reference([[0.0]], [y], loss).model().value([0, z]) == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize("density", [1.0, 0.5])
@pytest.mark.parametrize("loss", LOSSES)
def test_derivatives_against_finite_differences(loss, density):
    problem = small_problem(loss, density=density, extras=True, l2=np.linspace(0, 1, 5)).model()
    x, h = 0.3 * np.sin(np.arange(problem.size)), 1e-6

    def differences(function):
        return [(function(x + step) - function(x - step)) / (2 * h) for step in h * np.eye(len(x))]

    assert_close(problem.gradient(x), differences(problem.value), 1e-8)
    assert_close(problem.hessian(x), differences(problem.gradient), 1e-8)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_per_sample_loops(loss, storage):
    rng = np.random.default_rng(4)
    X = random_matrix(rng, (50, 37), storage)
    reference = Reference(X, draw_targets(rng, loss, np.zeros(50)), loss, l2=0.3)
    x = np.zeros(reference.size)
    for row in core.Sampler(50, False, 0).draw(120):
        x -= 0.01 * reference.gradient(x, [row])
    assert_close(sg.minimize(reference.model(), sg.SGD(step=0.01), max_iter=120).x, x)

    optimum = reference.optimum()
    for method in (sg.SAGA(), sg.SVRG(), sg.SDCA()):
        assert reference.value(sg.minimize(reference.model(), method).x) == pytest.approx(optimum, rel=1e-8)
