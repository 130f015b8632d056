"""The shortest least-squares solution, which scikit-learn returns when the data allows many."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr

from .._scatter import RESOLUTION, Scatter, net_targets, row_weights
from .._validation import Array
from ..problems import LinearModel

_WIDEST_SPARSE = 2000
_CUTOFF = 1e-11  # Of the largest singular value.


class Shortest(NamedTuple):
    """A solver that starts from `x` restores any digits that it lacks, and hardly lengthens it."""

    x: Array
    rank: int | None = None
    singular_values: Array | None = None


def shortest_solution(model: LinearModel) -> Shortest:
    if model._matrix.is_sparse and model.n_features > _WIDEST_SPARSE:
        return _by_lsqr(model)
    if model._matrix.is_sparse or model.n_samples > model.n_features:
        return _by_scatter(model)
    return _by_svd(model)


def _by_scatter(model: LinearModel) -> Shortest:
    scatter, d = Scatter.of(model), model.n_features
    products = scatter.centred()
    rows, leading = _square_root(products[:d, :d], scatter.sizes[:d])
    coef, singular_values = np.zeros(d), np.zeros(min(d, model.n_samples))
    if len(rows):
        target = linalg.solve_triangular(rows[:, leading], products[leading, d], "T", check_finite=False)
        coef, _, _, values = np.linalg.lstsq(rows, target)
        singular_values[: len(values)] = values[: len(singular_values)]
    return Shortest(scatter.parameters(coef), len(rows), singular_values)


def _square_root(products: Array, sizes: Array) -> tuple[Array, Any]:
    """Rows R with R' R = `products`, as few as its rank, and the columns in which R is upper triangular."""
    roots = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(products / np.outer(roots, roots), tol=RESOLUTION)
    rows = np.empty((rank, len(roots)))
    rows[:, pivots - 1] = np.triu(factor[:rank])
    return rows * roots, pivots[:rank] - 1


def _centred_target(model: LinearModel) -> tuple[Array, Array, Array, float]:
    """The roots of the weights, y less its mean and times those roots, and the means of X and of y."""
    y, weights = net_targets(model), row_weights(model)
    mean = float(np.average(y, weights=weights)) * model.intercept
    roots = np.sqrt(weights)
    return roots, roots * (y - mean), model._objective().moments().mean * model.intercept, mean


def _by_svd(model: LinearModel) -> Shortest:
    roots, target, means, mean = _centred_target(model)
    rows = (model._matrix.values if model._rows is None else model._matrix.values[model._rows]) - means
    rows *= roots[:, None]
    coef, _, rank, values = np.linalg.lstsq(rows, target, _CUTOFF)
    return Shortest(np.append(coef, [mean - means @ coef] * model.intercept), int(rank), values)


def _by_lsqr(model: LinearModel) -> Shortest:
    roots, target, means, mean = _centred_target(model)
    design, d = model._design(), model.n_features

    def parameters(coef: Array, constant: float = 0.0) -> Array:
        return np.append(coef, [constant - (means * coef).sum()] * model.intercept)

    def transposed(residuals: Array) -> Array:
        sums = design.multiply_transposed(roots * residuals, 1)
        return sums[:d] - means * sums[-1]

    operator = LinearOperator(
        (model.n_samples, d),
        lambda coef: roots * design.multiply(parameters(coef), 1),
        transposed,
        dtype=float,
    )
    return Shortest(parameters(lsqr(operator, target, atol=1e-12, btol=1e-12, iter_lim=2000)[0], mean))
