"""Fast solvers for large statistical models, with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import losses, schedules
from ._config import show_config
from ._driver import minimize
from ._path import path
from ._repeat import repeat
from .methods import (
    LBFGS,
    SAGA,
    SDCA,
    SGD,
    SVRG,
    AdaGrad,
    Adam,
    AugmentedLagrangian,
    CubicNewton,
    GradientDescent,
    LevenbergMarquardt,
    Newton,
    NewtonCG,
    ProxNewton,
    RMSProp,
    TrustRegion,
)
from .problems import Expectation, FiniteSum, Function, LeastSquares, LinearModel, check_gradient
from .result import ConvergenceWarning, History, Result, State, Status

if TYPE_CHECKING:
    from . import estimators as estimators
    from . import theory as theory

__version__ = "0.2.0"

__all__ = [
    "LBFGS",
    "SAGA",
    "SDCA",
    "SGD",
    "SVRG",
    "AdaGrad",
    "Adam",
    "AugmentedLagrangian",
    "ConvergenceWarning",
    "CubicNewton",
    "Expectation",
    "FiniteSum",
    "Function",
    "GradientDescent",
    "History",
    "LeastSquares",
    "LevenbergMarquardt",
    "LinearModel",
    "Newton",
    "NewtonCG",
    "ProxNewton",
    "RMSProp",
    "Result",
    "State",
    "Status",
    "TrustRegion",
    "check_gradient",
    "losses",
    "minimize",
    "path",
    "repeat",
    "schedules",
    "show_config",
]


def __getattr__(name: str) -> Any:
    # These load scikit-learn and SciPy. `help` would follow a lazy import, and fail without the former.
    if name in ("estimators", "theory"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
