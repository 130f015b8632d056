"""l1 fits on word counts, where Newton's step for a rare word can be wild."""

import numpy as np
import pytest
from test_wide_data import word_counts

import sgfast as sg


def violation(problem, x):
    """How far x is from the conditions for an optimum, as a share of the penalty."""
    gradient = problem.gradient(x)
    penalty = np.repeat(np.append(np.full(problem.n_features, problem.l1), 0), problem.n_outputs)
    excess = np.where(x == 0, np.abs(gradient) - penalty, np.abs(gradient + penalty * np.sign(x)))
    return excess.max() / problem.l1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson"])
def test_the_optimum_is_reached(loss, seed):
    X, y = word_counts(1500, 3000, 20, seed)
    y = {"logistic": y == 3, "softmax": np.minimum(y, 2), "poisson": 5 * (y == 3)}[loss]
    problem = sg.LinearModel(X, y, loss=loss, l1=1 / len(y))
    result = sg.minimize(problem)
    assert result.converged
    assert violation(problem, result.x) < 1e-3
