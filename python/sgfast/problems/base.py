"""What methods and the driver ask of a problem."""

import enum
from abc import ABC, abstractmethod
from typing import Any

from .._validation import Array
lazy from ..methods import Method
lazy from ..runs import Answer, Run, Settings


class Trait(enum.Enum):
    """A property of a problem that some method needs. Each value completes "it needs ..."."""

    SMOOTH = "a smooth loss"
    NO_L1 = "l1 = 0"
    RIDGE = "l2 > 0 on every feature"
    DUAL = "the squared, logistic, softmax, hinge or squared_hinge loss"
    HINGE = "the hinge loss"
    GLM = "a LinearModel"
    LINEAR = "a LinearModel held in memory"
    RESIDUALS = "a LeastSquares problem"
    SAMPLES = "an objective that is a mean over samples"
    ROWS = "samples that can be drawn in any order"
    GRADIENT = "an objective that can be evaluated exactly"
    KERNEL = "a LinearModel in memory with one output, l2 > 0, and few enough rows for an n x n matrix"
    SMALL = "a dense Hessian, which for this many parameters does not fit in memory"


class Problem(ABC):
    n_samples: int | None  # None where there are no epochs.

    @property
    def _is_convex(self) -> bool:
        """Whether it is known to be convex and nonnegative, so that there is a gap to confirm."""
        loss = getattr(self, "loss", None)
        return loss is not None and loss.is_convex

    @abstractmethod
    def _checked_point(self, name: str, x: Any) -> Array:
        """The user's parameters as a flat vector."""

    @abstractmethod
    def _has(self, trait: Trait) -> bool: ...

    @abstractmethod
    def _objective(self, settings: Settings) -> Any:
        """A compiled `Objective` for one run's use."""

    @abstractmethod
    def _start(self, settings: Settings, *, textbook: bool = False) -> Array:
        """Where a run starts. A `textbook` run must not be given a head start."""

    @abstractmethod
    def _automatic_run(self, settings: Settings) -> Run: ...

    @abstractmethod
    def _assess(self, x: Array, settings: Settings) -> Answer:
        """The value and gap at a point that some other method reached; LIMIT if it is short of `tol`."""

    def _run_of(self, method: Method, settings: Settings) -> Run:
        """A problem may wrap or replace the run that a method would start on it."""
        return method._run(self, settings)

    def _nonsmooth_value(self, x: Array) -> float:
        """The part of the objective that a compiled `Point` leaves out."""
        return 0.0

    def _rounding_level(self, x: Array | None = None) -> float:
        """A gap too small to mean anything: for the data alone, or also for parameters of this size."""
        return 0.0

    def _lacks_optimum(self, value: float, is_masked: bool) -> str | None:
        """Why the objective has no minimum, if reaching `value`, with rows still on the move, shows that."""
        return None

    def _never_attains_infimum(self) -> str | None:
        """Why the objective has no minimum, if the data alone shows that."""
        return None

    def _is_hopeless(self, x: Array) -> bool:
        """Whether `x` is so far off that no step from it could be resolved, and a fresh start is as good."""
        return False
