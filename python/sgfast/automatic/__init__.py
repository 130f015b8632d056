"""The automatic choice of method for a linear model."""

from .run import automatic_run

__all__ = ["automatic_run"]
