"""On raw data of every kind, the defaults converge, and `converged` means that the gap is within `tol`."""

import numpy as np
import pytest
from reference import LOSSES, Reference, assert_optimal, draw_targets
from scipy import sparse

import sgfast as sg

PENALTIES = ["none", "l2", "l1", "elastic net", "l2 per feature", "l1 per feature"]


def raw_problem(loss, penalty, seed):
    """Correlated columns, scaled by 1e-6 to 1e6 and shifted, in a random storage."""
    rng = np.random.default_rng([LOSSES.index(loss), PENALTIES.index(penalty), seed])
    is_wide = penalty != "none" and rng.random() < 0.3
    rows = rng.integers(15, 30) if is_wide else rng.integers(200, 600)
    features = rng.integers(30, 50) if is_wide else rng.integers(1, 12)
    Z = rng.normal(size=(rows, features)) + rng.choice([0, 1, 5]) * rng.normal(size=(rows, 1))
    is_full = rng.random(features) < 0.5
    Z *= is_full | (rng.random(Z.shape) < 0.4)
    signal = Z @ rng.normal(size=features)
    y = draw_targets(rng, loss, signal / signal.std())

    scales = 10 ** rng.uniform(-6, 6, features)
    shifts = is_full * rng.choice([-1, 0, 1], features) * 10 ** rng.uniform(0, 4, features)
    X = ((Z + shifts) * scales).astype(rng.choice(["float64", "float32"]))
    if rng.random() < 0.5:
        X = sparse.csr_array(X)
        X.indices, X.indptr = (a.astype(["int32", "int64"][seed % 2]) for a in (X.indices, X.indptr))

    l2, l1 = 10 ** rng.uniform(-5, 0), 10 ** rng.uniform(-4, -1)
    if "per feature" in penalty:
        shares = rng.uniform(0.1, 10, features) * (is_wide | (rng.random(features) < 0.8))
        l2, l1 = l2 * shares * scales**2, l1 * shares * scales
    weights = rng.lognormal(0, 1.5, rows) * (np.arange(rows) % 10 != 9)
    offset = rng.normal(0, 0.5, (rows, 3) if loss == "softmax" else rows)
    return Reference(
        X,
        y,
        loss,
        l2=l2 if penalty.startswith(("l2", "elastic")) else 0.0,
        l1=l1 if penalty.startswith(("l1", "elastic")) else 0.0,
        intercept=rng.random() < 0.8,
        sample_weight=weights if rng.random() < 0.5 else None,
        offset=offset if rng.random() < 0.3 else None,
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_defaults_keep_their_promise(loss, penalty, seed):
    reference = raw_problem(loss, penalty, seed)
    optimum = reference.optimum()
    assert_optimal(reference, sg.minimize(reference.model()), optimum=optimum)
    for tol in (1e-2, 1e-5):
        assert_optimal(reference, sg.minimize(reference.model(), tol=tol), tol, optimum)
