"""Losses of a prediction z and a target y. Each is shifted so that a perfect fit scores 0.

`LinearModel` takes any of these objects, or the name of one that has no parameter.
"""

from .base import Loss
from .classification import Hinge, Logistic, SigmoidSquared, Softmax, SquaredHinge
from .custom import Custom
from .regression import Huber, Squared, Tweedie

__all__ = [
    "Custom",
    "Huber",
    "Loss",
    "Softmax",
    "Tweedie",
    "gamma",
    "hinge",
    "huber",
    "logistic",
    "poisson",
    "sigmoid_squared",
    "softmax",
    "squared",
    "squared_hinge",
]

squared = Squared()
huber = Huber()
logistic = Logistic()
softmax = Softmax()
poisson = Tweedie(1.0)
gamma = Tweedie(2.0)
hinge = Hinge()
squared_hinge = SquaredHinge()
sigmoid_squared = SigmoidSquared()

_BY_NAME: dict[str, Loss] = {name: loss for name, loss in list(globals().items()) if isinstance(loss, Loss)}


def as_loss(loss: str | Loss) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in _BY_NAME:
        error = ValueError if isinstance(loss, str) else TypeError
        raise error(
            f"loss must be an object from sgfast.losses or one of {', '.join(_BY_NAME)}, not {loss!r}"
        )
    return _BY_NAME[loss]
