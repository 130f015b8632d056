"""scikit-learn's linear estimators, with the same parameters, objectives and fitted attributes."""

from .classifiers import LinearSVC, LogisticRegression
from .cross_validation import ElasticNetCV, LassoCV, LogisticRegressionCV, TweedieRegressorCV
from .glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from .least_squares import ElasticNet, Lasso, LinearRegression, Ridge
from .stochastic import SGDClassifier, SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "Ridge",
    "SGDClassifier",
    "SGDRegressor",
    "TweedieRegressor",
    "TweedieRegressorCV",
]
