"""The shortest least-squares solution for a tall X, from conjugate gradients on scaled columns.

Scaling saves most of the iterations, but leads to some other solution if there are many. So random
coefficients are sought along with it, from their own predictions. What the iterations miss of those
changes no prediction, and is taken out of the solution.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._validation import EPSILON, Array
from ._centred import SETTLED, Centred

_FIRST_PROBES, _MOST_PROBES, _MOST_ITERATIONS = 3, 100, 500
_UNEVEN = 100  # The largest column's mean square over a typical one's, from which scaling pays.
_CLOSE = 1e-8  # A fit that leaves less of its targets' squares is owed further digits.
_FLATTEST = 1e-20  # A lesser curvature would let the rounding of a slope pass for a gain.
_MISSED = 1e-5  # Of a probe's typical entry. Less is put down to stopping early.


def shortest_by_probing(data: Centred, budget: float) -> tuple[Array, int] | None:
    """The coefficients and the rank. None if scaling gains little, or X is far from full rank.

    It also gives up on needing more iterations than the `budget`.
    """
    sizes = data.column_sizes
    stored = sizes[sizes > 0]
    if not 0 < 1.5 * len(stored) < data.model.n_samples or stored.max() < _UNEVEN * np.median(stored):
        return None
    iterations, rng = int(min(budget, _MOST_ITERATIONS)), np.random.default_rng(0)
    scales = np.divide(1, np.sqrt(sizes), out=np.zeros(len(sizes)), where=sizes > 0)

    def times(scaled: Array) -> Array:
        return scales * data.gram_times(scales * scaled)

    def draw(count: int) -> Array:
        return rng.standard_normal((len(sizes), count)).T * (sizes > 0)

    probes = draw(_FIRST_PROBES)
    cross = scales * data.residual_sums(np.zeros((data.count, len(sizes))))[0]
    found = _conjugate_gradients(times, np.vstack([cross, times(probes)]), SETTLED, iterations)
    if found is None:
        return None
    coef, missed = scales * found[: data.count], probes - found[data.count :]
    while len(null := _span(missed)) == len(missed):
        expected = np.square(missed).sum() / len(missed)  # The number of directions, on average.
        count = max(math.ceil(expected + math.sqrt(expected)) + 2 - len(missed), 4)
        probes = draw(count + -count % 4)  # A sparse product takes four at the price of one.
        if len(missed) + len(probes) > _MOST_PROBES:
            return None
        if (found := _conjugate_gradients(times, times(probes), SETTLED, iterations)) is None:
            return None
        missed = np.vstack([missed, probes - found])

    null *= np.square(null).sum(axis=0) > EPSILON  # Small units would magnify the other columns' errors.
    basis = linalg.qr((scales * null).T, mode="economic")[0]
    coef -= coef @ basis @ basis.T
    cross, misfits = data.residual_sums(coef)
    if (misfits < _CLOSE * data.target_squares).any():
        if (step := _conjugate_gradients(times, scales * cross, 1e-5, iterations)) is None:
            return None
        coef += scales * step
        cross, misfits = data.residual_sums(coef)
    if len(null):  # A direction that is only nearly free would still lower the value.
        total = data.model._total_weight
        slopes, curvatures = (scales * cross) @ null.T / total, (null * times(null)).sum(axis=1) / total
        trifles = 100 * SETTLED * misfits + (100 * EPSILON) ** 2 * data.target_squares
        if (slopes**2 > np.outer(trifles, curvatures + _FLATTEST)).any():
            return None
    return coef, len(stored) - len(null)


def _span(rows: Array) -> Array:
    vectors, values, _ = linalg.svd(rows.T, full_matrices=False)
    return vectors.T[values > _MISSED]


def _conjugate_gradients(
    times: Callable[[Array], Array], right_sides: Array, tol: float, iterations: int
) -> Array | None:
    """For all the rows at once, which SciPy's cannot do. None once they lag the pace that meets `tol`."""
    residuals = np.array(right_sides, order="F")
    x, directions = np.zeros_like(residuals), residuals.copy("K")
    first = squares = np.einsum("kj,kj->k", residuals, residuals)
    for done in range(iterations):
        if not (is_open := squares > tol**2 * first).any():
            return x
        if not (squares <= 1e4 * tol ** (2 * done / iterations) * first).all():
            break
        images = times(directions)
        curvatures = np.einsum("kj,kj->k", directions, images)
        if not (curvatures[is_open] > 0).all():
            break
        steps = np.divide(squares, curvatures, out=np.zeros(len(x)), where=is_open)[:, None]
        x += steps * directions
        residuals -= steps * images
        last, squares = squares, np.einsum("kj,kj->k", residuals, residuals)
        directions *= np.divide(squares, last, out=np.zeros(len(x)), where=is_open)[:, None]
        directions += residuals
    return None
