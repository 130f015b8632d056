"""The jobs of the race: a data set, an objective, and how many times faster than any peer sgfast should be.

problem = JOBS["a9a"].load()
model = sg.LinearModel(problem.X, problem.y, **problem.arguments)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import datasets as data
import numpy as np


@dataclass(frozen=True)
class Problem:
    """Minimise mean(loss) + l2 / 2 |w|^2 + l1 |w|_1. The intercept is not penalised."""

    X: data.Matrix
    y: np.ndarray
    loss: str
    loss_parameter: float  # Tweedie's power or Huber's delta
    l2: float
    l1: float
    intercept: bool

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @property
    def d(self) -> int:
        return self.X.shape[1]

    @property
    def is_dense(self) -> bool:
        return isinstance(self.X, np.ndarray)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `sg.LinearModel`."""
        import sgfast as sg  # the peers run without it

        loss_type = {"tweedie": sg.losses.Tweedie, "huber": sg.losses.Huber}.get(self.loss)
        loss = loss_type(self.loss_parameter) if loss_type else self.loss
        return {"loss": loss, "l2": self.l2, "l1": self.l1, "intercept": self.intercept}


@dataclass(frozen=True)
class Job:
    name: str
    dataset: Callable[[], data.Data]
    loss: str
    loss_parameter: float = 0.0
    l2: float = 0.0
    l1: float = 0.0
    over_n: bool = False  # the penalties are divided by the number of rows
    intercept: bool = True
    target: float = 1.0

    def load(self) -> Problem:
        X, y = self.dataset()
        divisor = len(y) if self.over_n else 1
        l2, l1 = self.l2 / divisor, self.l1 / divisor
        return Problem(X, y, self.loss, self.loss_parameter, l2, l1, self.intercept)


def libsvm(name: str) -> Callable[[], data.Data]:
    return partial(data.libsvm, f"libsvm/{name}")


def densified(dataset: Callable[[], data.Data]) -> Callable[[], data.Data]:
    return lambda: data.dense(dataset())


MAIN = [
    Job("fashion-shirt", data.fashion_shirt, "logistic", l2=1, over_n=True, target=10),
    Job("fashion-softmax", data.fashion, "softmax", l2=1e-4, target=6),
    Job("fashion-lasso", data.fashion_shirt_indicator, "squared", l1=1e-4, target=2),
    Job("flights-late", data.flights_late, "logistic", l2=1, over_n=True, target=10),
    Job("flights-poisson", densified(data.flights_delay), "poisson", l2=1e-4, target=5),
    Job("claims-poisson", data.claim_counts, "poisson", l2=1e-6, target=5),
    Job("a9a", libsvm("a9a"), "logistic", l2=1, over_n=True, target=3),
    Job("imdb", data.imdb, "logistic", l2=0.1, over_n=True, intercept=False, target=2),
    Job("imdb-l1", data.imdb, "logistic", l1=0.5, over_n=True, target=2),
    Job("imdb-hinge", data.imdb, "hinge", l2=1, over_n=True, intercept=False, target=2),
    Job("news-softmax", data.news, "softmax", l2=0.1, over_n=True, target=10),
]

# Other losses, units, shapes and penalties: they show whether the automatic choice wins beyond the main jobs.
OFF_LIST = [
    Job("housing-gamma", data.housing, "gamma", l2=1e-4),
    Job("housing-least-squares", data.housing, "squared"),
    Job("cars-tweedie", data.claim_costs, "tweedie", 1.5, l2=1e-3),
    Job("cpu-huber", data.cpu_standardised, "huber", 2.0, l2=1e-4),
    Job("w8a-squared-hinge", libsvm("w8a"), "squared_hinge", l2=1e-4),
    Job("w8a-weak", libsvm("w8a"), "logistic", l2=1e-8),
    Job("w8a-l1", libsvm("w8a"), "logistic", l1=1, over_n=True),
    Job("flights-late-l1", data.flights_late, "logistic", l1=1, over_n=True),
    Job("dna-hinge", data.dna_junction, "hinge", l2=1e-2),
    Job("dna-softmax-l1", data.dna, "softmax", l1=1e-2),
    Job("a9a-elastic-net", libsvm("a9a"), "logistic", l2=1e-4, l1=1e-3),
    Job("imdb-ridge", data.imdb, "squared", l2=1, over_n=True),
    Job("imdb-strong", data.imdb, "logistic", l2=1e-2),
    Job("imdb-counts", partial(data.libsvm, "text/imdb-counts.svm.gz"), "logistic", l2=1e-3),
    Job("imdb-counts-l1", partial(data.libsvm, "text/imdb-counts.svm.gz"), "logistic", l1=1, over_n=True),
    Job("news-topic", data.news_topic, "logistic", l2=1, over_n=True),
    Job("news-topic-l1", data.news_topic, "logistic", l1=0.1, over_n=True),
    Job("news-topic-hinge", data.news_topic, "hinge", l2=1, over_n=True, intercept=False),
    Job("news-topic-svm", data.news_topic, "squared_hinge", l2=1, over_n=True, intercept=False),
    Job("news-counts", data.news_counts, "softmax", l2=1, over_n=True),
    Job("fashion-float32", partial(data.fashion_shirt, 10_000, np.float32), "logistic", l2=1e-3),
    Job("fashion-wide", partial(data.fashion_shirt, 400), "logistic", l2=1e-3),
    Job("german-raw", densified(libsvm("german.numer")), "logistic", l2=1, over_n=True),
    Job("heart-tiny", densified(libsvm("heart_scale")), "logistic", l2=1, over_n=True),
]

SUITES = {"main": MAIN, "off-list": OFF_LIST, "all": MAIN + OFF_LIST}
JOBS = {job.name: job for job in SUITES["all"]}
