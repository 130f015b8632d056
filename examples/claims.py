"""From a table of insurance policies to cross-validated claim predictions and a table of coefficients.

    python examples/claims.py [freMTPL2freq.csv.gz]

The file is the French motor table of CASdatasets (Dutang and Charpentier). Without it, one is simulated.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold

from sgfast.estimators import PoissonRegressor, TweedieRegressorCV


def simulated_policies(count: int = 50_000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    policies = pd.DataFrame(
        {
            "Exposure": rng.uniform(0.1, 1, count),
            "DrivAge": rng.integers(18, 90, count),
            "BonusMalus": rng.integers(50, 150, count),
            "Density": rng.lognormal(6, 2, count),
            "VehGas": rng.choice(["Diesel", "Regular"], count),
            "Area": rng.choice(list("ABCDEF"), count),
        }
    )
    rate = 0.03 * np.exp(0.015 * policies.BonusMalus + 0.5 * (policies.DrivAge <= 25))
    return policies.assign(ClaimNb=rng.poisson(rate * policies.Exposure))


def main() -> None:
    policies = pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else simulated_policies()
    # Strings and categories go in as they are, and nothing needs scaling.
    X = policies[["BonusMalus", "VehGas", "Area"]].assign(
        LogDensity=np.log(policies.Density), Driver=pd.cut(policies.DrivAge, [17, 25, 40, 60, 120])
    )
    claims, log_exposure = policies.ClaimNb, np.log(policies.Exposure)
    folds = KFold(5, shuffle=True, random_state=0)

    search = TweedieRegressorCV(power=1, l1_ratio=1, alphas=12, eps=1e-5, cv=folds)
    search.fit(X, claims, offset=log_exposure)
    kept = np.count_nonzero(search.coef_)
    print(f"The lasso keeps {kept} of {len(search.coef_)} coefficients at alpha = {search.alpha_:.2g}.")

    # Each policy's prediction comes from a model that was fitted without it.
    model = PoissonRegressor(alpha=search.alpha_, l1_ratio=1)
    expected = np.empty(len(X))
    for train, test in folds.split(X):
        model.fit(X.iloc[train], claims.iloc[train], offset=log_exposure.iloc[train])
        expected[test] = model.predict(X.iloc[test], offset=log_exposure.iloc[test])
    print(f"Held out: {expected.sum():.0f} claims expected and {claims.sum()} made.")
    one_rate = policies.Exposure * claims.sum() / policies.Exposure.sum()
    deviances = [mean_poisson_deviance(claims, predictions) for predictions in (expected, one_rate)]
    print("Mean deviance: {:.4f}, against {:.4f} with one rate for all.".format(*deviances))

    # Standard errors would mislead after the lasso, so they come from a fit without a penalty.
    plain = PoissonRegressor(alpha=0).fit(X, claims, offset=log_exposure)
    print(plain.coef_table(X, claims, offset=log_exposure, robust=True).round(4).to_string())


if __name__ == "__main__":
    main()
