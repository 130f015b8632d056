"""What the methods that step along one batch's gradient at a time have in common."""

from abc import abstractmethod
from typing import Any

from .._native import core
from .._validation import Array, choice, integer
from ..problems import LinearModel
from ..problems.base import Problem
from ..runs import Run, Settings
from ..runs.stochastic import StochasticRun
from ..schedules import Polynomial, Schedule, tabulate
from .base import Method, check_step

_PYTHON_WORK = 1e6  # A call of the user's code may take any time, so few go into one piece of a run.


class StochasticMethod(Method):
    step: float | Schedule | None
    batch_size: int | Schedule
    sampling: str

    @abstractmethod
    def _plan(self, problem: Problem, objective: Any, start: Array) -> Any:
        """Derive what was left out. The plan has `method` and `feed(problem, seed, objective, state)`."""

    def _run(self, problem: Problem, settings: Settings) -> Run:
        objective = problem._objective(settings)
        start = problem._start(settings, textbook=self.step is not None)
        plan = self._plan(problem, objective, start)
        feed = plan.feed(problem, settings.seed, objective, core.StochasticState(start))
        return StochasticRun(problem, plan.method, settings, feed)

    def __post_init__(self) -> None:
        check_step(self.step)
        if not callable(self.batch_size):
            integer("batch_size", self.batch_size, most=2**31)
        choice("sampling", self.sampling, ("shuffle", "replacement"))

    def _sampler(self, problem: Problem, objective: Any, seed: int) -> Any:
        return core.Sampler(objective.samples, not self._shuffles(problem), seed)

    def _batches(self, problem: Problem) -> int | Schedule:
        if self._shuffles(problem) and problem.n_samples and not callable(self.batch_size):
            return min(self.batch_size, problem.n_samples)
        return self.batch_size

    def _shuffles(self, problem: Problem) -> bool:
        return self.sampling == "shuffle" and problem.n_samples is not None


def first_value(schedule: float | Schedule) -> float:
    if type(schedule) is Polynomial:
        return schedule.initial
    first = tabulate("step or batch_size", schedule, 0, 1)[0] if callable(schedule) else schedule
    return max(float(first), 1e-300)


def row_work(problem: Problem) -> float:
    """The multiply-adds for each row of a batch."""
    if not isinstance(problem, LinearModel):
        return 1000.0
    return (problem._row_length + 8) * problem.n_outputs


def call_work(problem: Problem) -> float:
    """The multiply-adds that asking for a batch's gradient is worth, apart from its rows."""
    is_compiled = isinstance(problem, LinearModel) and not problem.loss._is_interpreted
    return 500.0 if is_compiled else _PYTHON_WORK
