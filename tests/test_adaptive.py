"""AdaGrad, RMSProp and Adam against their update rules in plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import sgfast as sg
from sgfast._native import core

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 7)) * (RNG.random((60, 7)) < 0.4)
Y = RNG.integers(3, size=60)
WEIGHTS, OFFSET = RNG.random(60) + 0.5, RNG.standard_normal((60, 3))
UPDATES, BATCH = 90, 4


def step(k):
    return 0.1 / np.sqrt(k)


def adagrad(g, k, memory):
    memory[1] += g * g
    return g / (np.sqrt(memory[1]) + 1e-3)


def rmsprop(g, k, memory):
    memory[1] = 0.8 * memory[1] + 0.2 * g * g
    return g / (np.sqrt(memory[1]) + 1e-3)


def adam(g, k, memory):
    memory[0] = 0.7 * memory[0] + 0.3 * g
    memory[1] = 0.95 * memory[1] + 0.05 * g * g
    return memory[0] / (1 - 0.7**k) / (np.sqrt(memory[1] / (1 - 0.95**k)) + 1e-3)


COMMON = {"step": step, "batch_size": BATCH, "epsilon": 1e-3}
RULES = {
    adagrad: sg.AdaGrad(**COMMON),
    rmsprop: sg.RMSProp(**COMMON, decay=0.8),
    adam: sg.Adam(**COMMON, beta1=0.7, beta2=0.95),
}


def replay(rule, gradient):
    x, memory = np.zeros(24), np.zeros((2, 24))
    for k, rows in enumerate(core.Sampler(60, False, 0).draw(UPDATES * BATCH).reshape(-1, BATCH), 1):
        x -= step(k) * rule(gradient(x, rows), k, memory)
    return x


def softmax_gradient(x, rows, l2):
    design, table = np.column_stack([X[rows], np.ones(len(rows))]), x.reshape(8, 3)
    slopes = softmax(design @ table + OFFSET[rows], axis=1) - np.eye(3)[Y[rows]]
    shares = WEIGHTS[rows, None] / WEIGHTS.mean() / len(rows)
    return (design.T @ (shares * slopes) + np.append(l2 * np.ones(7), 0)[:, None] * table).ravel()


def fit(method, matrix, l2):
    problem = sg.LinearModel(matrix, Y, loss="softmax", l2=l2, sample_weight=WEIGHTS, offset=OFFSET)
    return sg.minimize(problem, method, max_iter=UPDATES, record=[5, 41]).x


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("storage", "l2"), [(np.asarray, 0.1), (sp.csr_array, 0.0)])
def test_a_linear_model_equals_the_replay(rule, storage, l2):
    expected = replay(rule, lambda x, rows: softmax_gradient(x, rows, l2))
    np.testing.assert_allclose(fit(RULES[rule], storage(X), l2), expected, atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_a_finite_sum_equals_the_replay(rule):
    problem = sg.FiniteSum(lambda x, rows: (1.0, softmax_gradient(x, rows, 0.1)), 60)
    result = sg.minimize(problem, RULES[rule], x0=np.zeros(24), max_iter=UPDATES)
    np.testing.assert_allclose(result.x, replay(rule, lambda x, rows: problem.fun(x, rows)[1]), atol=1e-12)


def test_sparse_adagrad_shares_the_penalty_among_the_rows_that_store_a_feature():
    def gradient(x, rows):
        return softmax_gradient(x, rows, 0.1 * (X[rows] != 0).mean(axis=0) / (X != 0).mean(axis=0))

    np.testing.assert_allclose(
        fit(RULES[adagrad], sp.csr_array(X), 0.1), replay(adagrad, gradient), atol=1e-12
    )


def test_sparse_adagrad_clears_a_penalised_feature_that_no_row_stores():
    problem = sg.LinearModel(sp.csr_array([[1.0, 0], [2, 0]]), [1, 2], loss="squared", l2=0.1)
    assert sg.minimize(problem, sg.AdaGrad(0.1), x0=[1, 1, 1], max_iter=5).x[1] == 0


@pytest.mark.parametrize("method", [sg.AdaGrad(), sg.RMSProp(), sg.Adam()], ids=repr)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_defaults_fit_raw_data(method, storage, loss):
    rng = np.random.default_rng(1)
    plain = rng.standard_normal((2000, 4))
    z = plain.sum(axis=1) / 3
    y = {"squared": 1e-7 * rng.normal(z), "logistic": rng.logistic(z) > 0, "poisson": rng.poisson(np.exp(z))}
    raw = np.column_stack([(plain + 50) * [1e-5, 1, 1e3, 1e8], np.zeros(2000), np.full(2000, 0.1)])
    problem = sg.LinearModel(storage(raw), y[loss], loss=loss)
    assert sg.minimize(problem, method).fun <= 1.005 * sg.minimize(problem).fun


@pytest.mark.parametrize(
    "make",
    [
        lambda: sg.Adam(beta1=1),
        lambda: sg.Adam(beta2=-0.1),
        lambda: sg.RMSProp(decay=1),
        lambda: sg.AdaGrad(epsilon=-1),
        lambda: sg.AdaGrad(step=0),
        lambda: sg.Adam(batch_size=0),
        lambda: sg.minimize(sg.LinearModel(X, Y, loss="squared", l1=0.1), sg.Adam()),
    ],
)
def test_bad_fields_are_refused(make):
    with pytest.raises(ValueError, match=r"must be|needs l1 = 0"):
        make()
