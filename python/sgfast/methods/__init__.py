"""The methods: small frozen dataclasses whose every field has a default."""

from .adaptive import AdaGrad, Adam, RMSProp
from .base import Method
from .curvature import LBFGS, CubicNewton, Newton, NewtonCG, ProxNewton, TrustRegion
from .dual import SDCA, AugmentedLagrangian
from .gradient_descent import GradientDescent
from .levenberg_marquardt import LevenbergMarquardt
from .sgd import SGD
from .variance_reduced import SAGA, SVRG

__all__ = [
    "LBFGS",
    "SAGA",
    "SDCA",
    "SGD",
    "SVRG",
    "AdaGrad",
    "Adam",
    "AugmentedLagrangian",
    "CubicNewton",
    "GradientDescent",
    "LevenbergMarquardt",
    "Method",
    "Newton",
    "NewtonCG",
    "ProxNewton",
    "RMSProp",
    "TrustRegion",
]
