"""Fit the Wisconsin breast cancer data, which scikit-learn ships, from its raw and badly scaled columns."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import sgfast as sg

X, y = load_breast_cancer(return_X_y=True)
problem = sg.LinearModel(X, y, loss="logistic", l2=1e-3)
result = sg.minimize(problem)
coef, intercept = problem.split(result.x)

print(f"{X.shape[0]} rows, with columns from {X.std(axis=0).min():.2g} to {X.std(axis=0).max():.3g} wide")
print(result)
print(result.message)
print(f"training accuracy: {np.mean((X @ coef + intercept > 0) == y):.3f}")
