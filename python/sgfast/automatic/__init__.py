"""The automatic choice of method for a linear model."""

from .plan import starts_with_dual
from .run import automatic_run

__all__ = ["automatic_run", "starts_with_dual"]
