"""Why a linear model has no finite optimum, where that can be shown. None means that it cannot."""

import numpy as np

from ..losses import Tweedie
from .base import Trait
lazy from .linear import LinearModel

_CURE = "add a penalty such as l2"
_PARTLY_SEPARABLE = (
    "some rows are separable from the rest, so there is no finite optimum: the objective is "
    f"at its infimum, but some coefficients grow without limit; {_CURE}"
)
# With offsets or some penalty, a low value proves nothing, and must be this much lower to count.
_BEYOND_DOUBT = 1e-20


def shown_by_data(model: LinearModel) -> str | None:
    has_classes = model.intercept and model.n_outputs > 1
    if has_classes and np.count_nonzero(np.bincount(model._y.astype(np.intp))) < model.n_outputs:
        return "some class has no rows, so there is no finite optimum"
    return _PARTLY_SEPARABLE if model.n_outputs > 1 and _has_level_without_a_class(model) else None


def _has_level_without_a_class(model: LinearModel) -> bool:
    """A run can overlook one, since the class's curvature may underflow there before it ends."""
    is_free = (model._l2 + model._l1)[: model.n_features] == 0
    if not (is_free.any() and model._has(Trait.LINEAR)):
        return False
    classes = model.n_outputs
    members = (model._y[:, None] == np.arange(classes)).astype(float)
    sums = model._design().multiply_transposed(members.ravel(), classes).reshape(-1, classes)
    is_suspect = (sums == 0).any(axis=1) & sums.any(axis=1)
    columns = model._matrix.as_array()[:, np.flatnonzero(is_free & is_suspect[: model.n_features])]
    return not np.all((columns < 0).sum(axis=0))


def shown_by_run(model: LinearModel, value: float, is_masked: bool) -> str | None:
    """For a run that has reached `value`. If `is_masked`, it gains no more, yet some rows still move."""
    if not is_masked and value > 1 / model.n_samples:
        return None
    row_level = model.loss._separation_level(model._y)
    if not row_level and not model.loss._can_separate:
        return None

    is_constant = model.intercept and (model._y == model._y[0]).all()
    is_certain = is_constant or (model._is_unpenalised and not model._has_offset)
    has_free_feature = not np.all(model.l2 + model.l1)
    # Below this value, even the lightest row's loss is under `row_level`.
    level = 0.5 * model._lightest_weight * row_level
    if not is_certain:
        level *= _BEYOND_DOUBT if has_free_feature else 0.0
    if value < level and is_constant:
        return "every target is the same, so there is no finite optimum"
    if value < level or _interpolates_counts(model, value):
        what = "zeros" if isinstance(model.loss, Tweedie) else "classes"
        return f"the {what} are separable, so there is no finite optimum; {_CURE}"

    if not is_masked:
        return None
    if reason := shown_by_data(model):
        return reason
    if has_free_feature and model.loss._can_separate:
        return _PARTLY_SEPARABLE
    return None


def _interpolates_counts(model: LinearModel, value: float) -> bool:
    """With a coefficient for each row, so close a fit is no coincidence."""
    loss, y = model.loss, model._y
    if not (isinstance(loss, Tweedie) and model._is_unpenalised and model.size >= model.n_samples):
        return False
    if y.all() or not y.any():
        return False
    return bool(value < 1e-10 * model._lightest_weight * y[y > 0].min() ** (2 - loss.power))
