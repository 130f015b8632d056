"""The estimators on Dask input, against the same fits in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sgfast import estimators as est

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
SIGNAL = X @ [1.0, -0.5, 0.0] + rng.normal(size=300)
LABELS = np.array(["a", "b", "c"])[np.digitize(SIGNAL, [-0.5, 1])]
WEIGHTS, OFFSET = rng.uniform(0.5, 2, 300), rng.normal(size=300) / 3
BLOCKS = (120, 0, 180)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster):
        yield


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (est.LogisticRegression(class_weight="balanced"), LABELS),
        (est.LinearSVC(class_weight={"a": 2}), LABELS),
        (est.Lasso(0.1), np.column_stack([SIGNAL, X[:, 2]])),
        (est.LinearRegression(), SIGNAL),
    ],
)
def test_arrays(estimator, y):
    blocks = da.from_array(X, (BLOCKS, 2))
    lazy = clone(estimator).set_params(tol=1e-12).fit(blocks, da.from_array(y, 100), WEIGHTS)
    eager = clone(estimator).set_params(tol=1e-12).fit(X, y, WEIGHTS)
    assert_allclose(lazy.coef_, eager.coef_, atol=1e-5)
    assert lazy.score(blocks, y) == pytest.approx(eager.score(X, y), abs=1e-6)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(lazy, method):
            predictions = getattr(lazy, method)(blocks)
            assert isinstance(predictions, da.Array)
            compare = assert_allclose if predictions.dtype.kind == "f" else assert_array_equal
            compare(predictions.compute(), getattr(lazy, method)(X), strict=True)


def test_frames_with_categories_that_some_partitions_lack():
    table = pd.DataFrame({"size": X[:, 0], "kind": np.sort(LABELS), "log_exposure": OFFSET})
    table["claims"] = rng.poisson(np.exp(X[:, 0] / 2 + OFFSET))
    table["label"] = LABELS
    parts = dd.from_pandas(table, npartitions=4)
    columns = ["size", "kind"]

    eager = est.PoissonRegressor(alpha=0, tol=1e-12).fit(table[columns], table.claims, offset=OFFSET)
    lazy = clone(eager).fit(parts[columns], parts.claims, offset=parts.log_exposure)
    assert list(lazy.coef_names_) == ["size", "kind[b]", "kind[c]"]
    assert_allclose(lazy.coef_, eager.coef_, atol=1e-5)
    for offset in (parts.log_exposure, OFFSET):
        predictions = lazy.predict(parts[columns], offset=offset)
        assert_allclose(predictions.compute(), eager.predict(table[columns], offset=OFFSET), rtol=1e-5)

    eager = est.LogisticRegression(class_weight="balanced", tol=1e-12).fit(table[columns], table.label)
    assert_allclose(clone(eager).fit(parts[columns], parts.label).coef_, eager.coef_, atol=1e-5)
    with pytest.raises(ValueError, match="'kind' has levels that were not seen"):
        eager.predict(parts[columns].assign(kind="d")).compute()


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (est.LassoCV(alphas=3), SIGNAL),
        (
            est.TweedieRegressorCV(power=1, alphas=[1, 0.01], scoring="neg_mean_absolute_error"),
            np.abs(SIGNAL),
        ),
        (est.LogisticRegressionCV(alphas=2), LABELS),
    ],
)
def test_cross_validation(estimator, y):
    estimator = clone(estimator).set_params(cv=2, tol=1e-12)
    lazy = clone(estimator).fit(da.from_array(X, 150), da.from_array(y, 150), WEIGHTS)
    eager = estimator.fit(X, y, WEIGHTS)
    assert_allclose(lazy.scores_, eager.scores_, rtol=1e-5)
    assert_allclose(lazy.coef_, eager.coef_, atol=1e-5)


def test_an_sgd_estimator_reaches_its_optimum_by_the_clusters_methods():
    blocks = da.from_array(X, 100)
    lazy = est.SGDRegressor(alpha=0.1, tol=1e-12).fit(blocks, SIGNAL)
    assert_allclose(lazy.coef_, est.Ridge(30).fit(X, SIGNAL).coef_, atol=1e-4)
    with pytest.raises(TypeError, match="give Dask input to fit"):
        lazy.partial_fit(blocks, SIGNAL)
