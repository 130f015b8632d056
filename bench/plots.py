"""Pictures of a race: gap against time for each job, and the ratios of all jobs."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from objective import GAP, relative_gap
from report import Outcome

FLOOR = 1e-10  # smaller gaps are drawn here, since the best value is itself only a measurement
OURS, MISSED = "#1f6fb4", "#d1791f"
PEER_COLOURS = ("#d1791f", "#3d9a57", "#8a63b8")


def our_curve(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Seconds and values. The history's clock starts in `minimize`, so the time before that is added."""
    history = outcome.result.history
    setup = max(0.0, outcome.ours.seconds - outcome.result.elapsed)
    seconds = np.append(setup + np.asarray(history.seconds), outcome.ours.seconds)
    return seconds, np.append(history.value, outcome.ours.value)


def peer_curve(outcome: Outcome, peer: str) -> tuple[np.ndarray, np.ndarray]:
    """One point for each tolerance: its fastest run, among those that reach the gap if any does."""
    runs = [run for run in outcome.peer_runs if run.peer == peer]
    runs.sort(key=lambda run: (not run.reaches(outcome.best_value), run.seconds))
    tolerances = sorted({run.tol for run in runs}, reverse=True)
    points = [next(run for run in runs if run.tol == tol) for tol in tolerances]
    return np.array([run.seconds for run in points]), np.array([run.value for run in points])


def gap_against_time(outcome: Outcome) -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()

    def draw(seconds: np.ndarray, values: np.ndarray, **style: object) -> None:
        known = np.isfinite(values)
        gaps = np.maximum(relative_gap(values[known], outcome.best_value), FLOOR)
        axes.semilogy(seconds[known], gaps, marker="o", markersize=3.5, **style)

    if outcome.ours:
        draw(*our_curve(outcome), label="sgfast", color=OURS, linewidth=2)
    for peer, colour in zip(dict.fromkeys(run.peer for run in outcome.peer_runs), PEER_COLOURS, strict=False):
        draw(*peer_curve(outcome, peer), label=peer, color=colour, linestyle="--")
    axes.axhline(GAP, color="grey", linewidth=0.8)
    axes.set(title=outcome.job.name, xlabel="seconds", ylabel="relative gap", xlim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def ratios(outcomes: list[Outcome]) -> Figure:
    outcomes = sorted(outcomes, key=lambda outcome: outcome.ratio)
    figure = Figure(figsize=(7.5, 1.1 + 0.32 * len(outcomes)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [outcome.job.name for outcome in outcomes],
        [outcome.ratio for outcome in outcomes],
        color=[OURS if outcome.ratio >= 1 else MISSED for outcome in outcomes],
    )
    labels = [f"{outcome.ratio:.1f}x  {outcome.fastest_peer.peer}" for outcome in outcomes]
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.margins(x=0.4, y=0.02)
    axes.set_xlabel(f"times faster than the fastest peer, to a relative gap of {GAP:.0e}")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_all(outcomes: list[Outcome], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for outcome in outcomes:
        if outcome.ours or outcome.peer_runs:
            gap_against_time(outcome).savefig(folder / f"{outcome.job.name}.png", dpi=120)
    if finished := [outcome for outcome in outcomes if outcome.ratio]:
        ratios(finished).savefig(folder / "ratios.png", dpi=120)
