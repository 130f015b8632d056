"""Standard errors against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse

import sgfast as sg
from sgfast import estimators as est
from sgfast.inference import covariance

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3)) * [1, 10, 0.1] + [0, 50, 0]
X[::3, 0] = 0
DESIGN = sm.add_constant(X, prepend=False)
MEAN = np.exp(X @ [0.4, 0.02, 2] - 1)
OFFSET, REPEATS = rng.normal(size=300) / 3, rng.integers(1, 4, 300)
LOG = sm.families.links.Log()
FAMILIES = {
    "squared": ("squared", sm.families.Gaussian(), rng.normal(MEAN)),
    "logistic": ("logistic", sm.families.Binomial(), 1.0 * (rng.random(300) < MEAN / (1 + MEAN))),
    "poisson": ("poisson", sm.families.Poisson(), rng.poisson(MEAN)),
    "gamma": ("gamma", sm.families.Gamma(LOG), rng.gamma(2, MEAN)),
    "tweedie": (sg.losses.Tweedie(1.5), sm.families.Tweedie(LOG, 1.5), rng.poisson(MEAN) * rng.random(300)),
}


def solved(*data, **arguments):
    model = sg.LinearModel(*data, **arguments)
    return model, sg.minimize(model, tol=1e-14).x


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("weights", ["frequency", "precision"])
@pytest.mark.parametrize("name", FAMILIES)
def test_covariance_matches_statsmodels(name, weights, robust, layout):
    loss, family, y = FAMILIES[name]
    model, x = solved(layout(X), y, loss=loss, sample_weight=REPEATS, offset=OFFSET)
    rows = np.repeat(np.arange(300), REPEATS if weights == "frequency" else 1)
    precision = REPEATS if weights == "precision" else None
    reference = sm.GLM(y[rows], DESIGN[rows], family, offset=OFFSET[rows], var_weights=precision)
    expected = reference.fit(cov_type="HC0" if robust else "nonrobust", tol=1e-13).cov_params()
    assert_allclose(covariance(model, x, robust, weights), expected, rtol=1e-4)


@pytest.mark.parametrize("robust", [False, True])
def test_softmax_contrasts_match_multinomial_logit(robust):
    y = (np.outer(X[:, 0], [0, 1, -1]) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    model, x = solved(X, y, loss="softmax")
    contrasts = np.vstack([np.kron(np.eye(4), row) for row in ([-1, 1, 0], [-1, 0, 1])])
    expected = sm.MNLogit(y, DESIGN).fit(disp=0, cov_type="HC0" if robust else "nonrobust").cov_params()
    assert_allclose(contrasts @ model.covariance(x, robust) @ contrasts.T, expected, rtol=1e-4)
    labels = np.array(["a", "b", "c"])[y]
    fit = est.LogisticRegression(penalty=None).fit(X, labels)
    assert fit.coef_table(X, labels).loc[("x0", "c"), "coef"] == pytest.approx(fit.coef_[2, 0])


def test_a_large_mean_costs_no_digits():
    y, whole = FAMILIES["squared"][2], np.round(X * 100)
    near, far = (solved(whole + shift, y, loss="squared") for shift in (0, 1e11))
    assert_allclose(far[0].covariance(far[1])[:3, :3], near[0].covariance(near[1])[:3, :3], rtol=1e-4)


def test_ridge_gives_the_posterior_covariance():
    y = FAMILIES["logistic"][2]
    model, x = solved(X, y, loss="logistic", l2=0.1, intercept=False)
    p = 1 / (1 + np.exp(-X @ x))
    assert_allclose(model.covariance(x), np.linalg.inv((X.T * p * (1 - p)) @ X + 30 * np.eye(3)))


@pytest.mark.parametrize("robust", [False, True])
def test_table_of_a_frame_matches_a_formula(robust):
    table = pd.DataFrame({"size": X[:, 1], "kind": rng.choice(list("abc"), 300), "y": FAMILIES["poisson"][2]})
    features, cov_type = table[["size", "kind"]], "HC0" if robust else "nonrobust"
    for ours, theirs in [
        (
            est.PoissonRegressor(alpha=0, tol=1e-14),
            smf.glm("y ~ size + kind", table, family=sm.families.Poisson()),
        ),
        (est.LinearRegression(), smf.ols("y ~ size + kind", table)),
    ]:
        result = ours.fit(features, table.y).coef_table(features, table.y, robust=robust, level=0.9)
        fit = theirs.fit(cov_type=cov_type)
        expected = pd.concat([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(0.1)], axis=1)
        assert list(result.index) == ["size", "kind[b]", "kind[c]", "intercept"]
        assert_allclose(result, expected.loc[["size", "kind[T.b]", "kind[T.c]", "Intercept"]], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sgfast.ConvergenceWarning")
@pytest.mark.parametrize(
    ("features", "y", "arguments", "message"),
    [
        (X, MEAN, {"loss": "squared", "l1": 0.1}, "l1 fit"),
        (X, MEAN > 1, {"loss": "hinge", "l2": 0.1}, "curvature"),
        (X, MEAN, {"loss": "huber"}, "robust=True"),
        (X[:, [0, 1, 1]], MEAN, {"loss": "squared"}, "columns 1, 2: they are collinear"),
        (X, MEAN > 1, {"loss": "logistic"}, "separable"),
        (np.eye(300)[:, :1], np.arange(300), {"loss": "poisson"}, "separable"),
        (X, MEAN, {"loss": "squared", "sample_weight": np.full(300, 1 / 300)}, "weights='precision'"),
    ],
)
def test_refuses_where_it_would_mislead(features, y, arguments, message):
    model, x = solved(features, y, **arguments)
    with pytest.raises(ValueError, match=message):
        model.covariance(x)


def test_table_refuses_other_data():
    with pytest.raises(ValueError, match="that fit had"):
        est.LinearRegression().fit(X, MEAN).coef_table(X[:200], MEAN[:200])
