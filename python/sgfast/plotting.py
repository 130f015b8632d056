"""The plot of a gap along a run. It needs matplotlib: `pip install "sgfast[plot]"`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._validation import Array, choice, number, numeric_array


def plot_gap(
    ax: Any,
    clocks: Mapping[str, Any],
    against: str,
    values: Array,
    optimal_value: float,
    bound: Any,
    style: dict[str, Any],
) -> Any:
    """Draw the mean of the rows of `values`, one row a run, and shade the middle 80% of them.

    `clocks` holds the updates, passes and seconds. If `optimal_value` is NaN the values are drawn instead.
    """
    choice("against", against, ("updates", "passes", "seconds"))
    times, updates = clocks[against], clocks["updates"]
    if np.isnan(times).any():
        raise ValueError(f"this run has no {against}; plot it against updates or seconds")
    is_gap = optimal_value == optimal_value  # Not NaN. `number` refuses what is no number at all.
    if is_gap:
        values = values - number("optimal_value", optimal_value, least=-math.inf)
    if bound is not None:
        bound = numeric_array("bound", bound(updates) if callable(bound) else bound)
        if bound.shape not in ((), times.shape):
            raise ValueError(f"bound must have one entry for each of {len(times)} records, not {bound.shape}")
        if not is_gap:
            raise ValueError("a bound is on the gap, so it needs optimal_value")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.gca()

    values = np.where(np.isfinite(values), values, np.nan)
    mean = values.mean(axis=0)
    if "label" in style:  # Between dollar signs, matplotlib would read it as a formula.
        style["label"] = str(style["label"] or "").replace("$", r"\$")
    (line,) = ax.plot(times, mean, **({"marker": "o"} if len(times) == 1 else {}) | style)
    if len(values) > 1:
        low, high = np.quantile(values, [0.1, 0.9], axis=0)
        is_shown = (low > 0) | (not is_gap)
        ax.fill_between(times, low, high, is_shown, color=line.get_color(), alpha=0.15, linewidth=0)
    if bound is not None:
        ax.plot(times, np.broadcast_to(bound, times.shape), "--", color=line.get_color(), linewidth=1)
    if is_gap and (mean > 0).any():
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=against, ylabel="gap" if is_gap else "objective")
    if style.get("label"):
        ax.legend()
    return ax
