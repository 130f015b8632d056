"""The automatic choice of method for a linear model."""

from .plan import is_quicker_cold, starts_with_dual
from .run import automatic_run

__all__ = ["automatic_run", "is_quicker_cold", "starts_with_dual"]
