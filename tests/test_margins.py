"""Classes that are nearly separable, as a few rows of raw pixels are under a default penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Reference, assert_optimal, levels
from scipy import optimize, sparse, special

import sgfast as sg
from sgfast import estimators as est
from sgfast._native import core


def raw_columns(rows, features, seed=0):
    """Correlated, far from 0 and in units of their own, with labels of -1 and 1."""
    rng = np.random.default_rng(seed)
    X = 3 * rng.normal(size=(rows, 10)) @ rng.normal(size=(10, features)) + rng.normal(size=(rows, features))
    signal = X @ rng.normal(size=features)
    y = np.sign(2 * signal / signal.std() + rng.logistic(size=rows))
    return (X + 5) * 10 ** rng.normal(size=features), y


def squared_hinge_optimum(X, y, l2):
    """Without an intercept, the dual is a nonnegative least-squares problem."""
    ridge = np.sqrt(l2 * len(y) / 2)
    system = np.vstack([X.T * y, ridge * np.eye(len(y))])
    duals = optimize.nnls(system, np.append(np.zeros(X.shape[1]), np.full(len(y), 1 / ridge)))[0]
    return l2 * (duals.sum() - np.square(system @ duals).sum() / 2)


@pytest.mark.parametrize("shape", [(300, 500), (500, 300), (150, 600), (900, 200)])
def test_a_weak_squared_hinge_takes_few_steps(shape):
    X, y = raw_columns(*shape)
    reference = Reference(X, y, "squared_hinge", l2=0.01 / len(y), intercept=False)
    result = sg.minimize(reference.model(), max_iter=70)
    assert_optimal(reference, result, optimum=squared_hinge_optimum(X, y, reference.l2))


@pytest.mark.parametrize("method", [sg.LBFGS("sampled"), sg.NewtonCG()], ids=repr)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_rare_level_just_inside_the_margin_hides_no_gain(is_streamed, method):
    rng = np.random.default_rng(456)
    rows = int(rng.integers(100, 500))
    X = levels(rng, rows, categories=6, width=12)
    signal = X @ rng.normal(size=72)
    y = np.sign(signal - signal.mean() + rng.logistic(size=rows))
    arguments = {"loss": "squared_hinge", "l2": 10 ** rng.uniform(-6, -2) / rows}
    reference = Reference(X, y, **arguments)
    problem = sg.LinearModel.from_chunks(lambda: [(X, y)], **arguments) if is_streamed else reference.model()
    assert_optimal(reference, sg.minimize(problem, method))


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_stages_of_l1_end_at_the_same_optimum(loss):
    X, y = raw_columns(200, 150)
    reference = Reference(X, y if loss != "logistic" else y > 0, loss, l1=1e-3)
    direct = sg.minimize(reference.model(), sg.ProxNewton(), tol=1e-12)
    result = sg.minimize(reference.model())
    assert_optimal(reference, result, optimum=reference.value(direct.x))
    assert_array_equal(result.x == 0, direct.x == 0)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_fit_by_stages_reports_on_the_penalty_that_was_asked_for(penalty):
    reference = Reference(*raw_columns(200, 150), "squared_hinge", **{penalty: 1e-4})
    states = []
    watched = sg.minimize(reference.model(), max_iter=150, callback=states.append)
    assert_array_equal(watched.x, sg.minimize(reference.model(), max_iter=150).x)
    assert [state.n_iter for state in states] == list(range(1, watched.n_iter + 1))
    assert_allclose([state.fun for state in states], [reference.value(state.x) for state in states], 1e-7)

    early = sg.minimize(reference.model(), max_iter=5)
    assert (early.status, early.n_iter) == (sg.Status.LIMIT, 5)
    assert early.fun == pytest.approx(reference.value(early.x))
    assert early.gap >= 1 - watched.fun / early.fun


@pytest.mark.parametrize("kind", ["EXACT_FACTOR", "SAMPLED_FACTOR", "KERNEL_FACTOR"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("loss", "size"), [("squared_hinge", 1), ("logistic", 30)])
@pytest.mark.parametrize("shape", [(150, 200), (900, 200), (900, 20)])
def test_a_factor_of_the_curved_rows_inverts_the_whole_hessian(shape, loss, size, layout, kind):
    rng = np.random.default_rng(0)
    X, x = rng.normal(size=shape), size * 6 * rng.normal(size=shape[1] + 1) / np.sqrt(shape[1])
    labels, weights = X @ x[:-1] + x[-1] > 0, rng.uniform(0.5, 2, len(X))
    model = sg.LinearModel(layout(X), labels, loss=loss, l2=1e-3, sample_weight=weights)
    objective, gradient = model._objective(), rng.normal(size=len(x))
    inverse = objective.curvature(objective.evaluate(x), 1.0).approximate(
        getattr(core.Approximation, kind), 0
    )
    expected = np.linalg.solve(model.hessian(x), gradient)
    assert_allclose(inverse.apply(gradient), expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(3))
def test_a_hinge_on_separable_classes_finds_the_hard_margin(seed):
    X, y = raw_columns(250, 400, seed)
    reference = Reference(X, y, "hinge", l2=1e-3 / len(y), intercept=False)
    result = sg.minimize(reference.model(), max_iter=100)
    assert_optimal(reference, result, optimum=squared_hinge_optimum(X, y, 1e-9 * reference.l2) * 1e9)


def test_the_default_epochs_of_sgd_do_not_cut_another_method_short():
    rng = np.random.default_rng(0)
    levels = [np.eye(count)[(count * rng.random(1000) ** 2).astype(int)] for count in (300, 200, 100, 50)]
    X = sparse.csr_array(np.column_stack([*levels, rng.lognormal(8, 1.5, 1000), rng.integers(18, 90, 1000)]))
    y = X[:, :-2] @ rng.normal(size=650) > rng.logistic(size=1000)
    assert est.SGDClassifier().fit(X, y).result_.converged


def test_a_group_of_classes_has_about_its_true_curvature():
    """Two groups of three lie far apart, so that only the penalty resists a move of a whole group."""
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=600)
    X = np.column_stack([30.0 * (y < 3), rng.normal(size=(600, 5))])
    table, group = np.zeros((7, 6)), np.repeat([1.0, -1.0], 3)
    table[0], table[-1] = group, -15 * group
    model = sg.LinearModel(X, y, loss="softmax", l2=1e-6)
    assert special.softmax(X @ table[:-1] + table[-1], axis=1)[y < 3, 3:].max() < 1e-12
    objective, move = model._objective(), np.outer(np.eye(7)[2], group).ravel()
    curvature = objective.curvature(objective.evaluate(table.ravel()), 1.0)
    inverse = curvature.approximate(core.Approximation.SAMPLED_FACTOR, 0)
    assert 0.5 < inverse.apply(curvature.multiply(move)) @ move / (move @ move) < 2.5
