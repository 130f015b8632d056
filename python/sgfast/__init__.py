"""Fast solvers for large statistical models, with nothing to tune."""

from importlib import import_module
from typing import Any

from . import losses, schedules
from ._config import show_config
from ._driver import minimize
from .methods import (
    LBFGS,
    SAGA,
    SDCA,
    SGD,
    SVRG,
    AugmentedLagrangian,
    GradientDescent,
    Newton,
    NewtonCG,
    ProxNewton,
)
from .problems import LinearModel
from .result import ConvergenceWarning, History, Result, State, Status

__version__ = "0.1.0"

__all__ = [
    "LBFGS",
    "SAGA",
    "SDCA",
    "SGD",
    "SVRG",
    "AugmentedLagrangian",
    "ConvergenceWarning",
    "GradientDescent",
    "History",
    "LinearModel",
    "Newton",
    "NewtonCG",
    "ProxNewton",
    "Result",
    "State",
    "Status",
    "losses",
    "minimize",
    "schedules",
    "show_config",
]

# Imported when first used, which keeps `import sgfast` quick and the optional extras optional.
_LAZY = {
    "AdaGrad": "methods",
    "Adam": "methods",
    "CubicNewton": "methods",
    "RMSProp": "methods",
    "TrustRegion": "methods",
    "Expectation": "problems",
    "FiniteSum": "problems",
    "Function": "problems",
    "check_gradient": "problems",
    "LeastSquares": "problems.least_squares",
    "LevenbergMarquardt": "methods.levenberg_marquardt",
    "path": "_path",
    "repeat": "_repeat",
}


def __getattr__(name: str) -> Any:
    if name in ("estimators", "theory"):
        return import_module(f".{name}", __name__)
    if name in _LAZY:
        return getattr(import_module(f".{_LAZY[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
