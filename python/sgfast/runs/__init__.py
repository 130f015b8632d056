"""A run is a method under way: a compiled solver, and the rule that says when it is done."""

from .base import DEFAULT_TOL, Answer, Run, Settings, Verdict

__all__ = ["DEFAULT_TOL", "Answer", "Run", "Settings", "Verdict"]
