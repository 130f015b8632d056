"""What every method has in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from .._validation import number
from ..problems.base import Problem, Trait
from ..runs import Run, Settings
lazy from .. import methods

# In the order in which an error suggests them.
_FAVOURITES = ("LevenbergMarquardt", "ProxNewton", "LBFGS", "NewtonCG", "SDCA", "AugmentedLagrangian", "SGD")


class Method(ABC):
    needs: ClassVar[tuple[Trait, ...]]
    _default_iterations: ClassVar[int] = 1000

    @abstractmethod
    def _run(self, problem: Any, settings: Settings) -> Run:
        """Start on a problem that has all that this method needs."""

    def _needs(self) -> tuple[Trait, ...]:
        """What the method needs with these particular fields."""
        return self.needs

    def _checked_run(self, problem: Problem, settings: Settings) -> Run:
        for trait in self._needs():
            if not problem._has(trait):
                name = type(self).__name__ + ("" if trait in self.needs else " with these arguments")
                raise ValueError(f"{name} needs {trait.value}. {_advice(problem)}")
        return problem._run_of(self, settings)


def _advice(problem: Problem) -> str:
    names = [name for name in _FAVOURITES if all(map(problem._has, getattr(methods, name).needs))]
    if problem._has(Trait.NO_L1) and "ProxNewton" in names:
        names.remove("ProxNewton")
    return f"Use {' or '.join(f'{name}()' for name in names[:2])}, or leave the method out."


def check_step(step: Any) -> None:
    if step is not None and not callable(step):
        number("step", step, strict=True)
