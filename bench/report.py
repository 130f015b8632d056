"""The outcome of a race, and its Markdown table."""

from dataclasses import dataclass, field
from typing import Any

from jobs import Job
from objective import GAP, relative_gap
from timing import Run


@dataclass
class Outcome:
    job: Job
    best_value: float
    ours: Run | None = None
    result: Any = None  # the sg.Result of that run
    peer_runs: list[Run] = field(default_factory=list)

    def gap(self, run: Run) -> float:
        return relative_gap(run.value, self.best_value)

    @property
    def fastest_peer(self) -> Run | None:
        finishers = [run for run in self.peer_runs if run.reaches(self.best_value)]
        return min(finishers, key=lambda run: run.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times sooner sgfast finished, if both sides did."""
        if self.ours and self.fastest_peer and self.gap(self.ours) <= GAP:
            return self.fastest_peer.seconds / self.ours.seconds
        return None


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def print_race_header() -> None:
    print_header("job", "sgfast", "gap", "method", "fastest peer (its tol)", "its time", "ratio", "target")


def print_outcome(outcome: Outcome) -> None:
    ours, peer, ratio, target = outcome.ours, outcome.fastest_peer, outcome.ratio, outcome.job.target
    our_cells, peer_cells = ["-"] * 3, ["-"] * 2
    if ours:
        gap = f"{outcome.gap(ours):.1e}" + ("" if ours.reaches(outcome.best_value) else " (missed)")
        status = "" if outcome.result.converged else f" ({outcome.result.status.name})"
        our_cells = [duration(ours.seconds), gap, type(outcome.result.method).__name__ + status]
    if peer:
        peer_cells = [f"{peer.peer} ({peer.tol:.0e})" if peer.tol else peer.peer, duration(peer.seconds)]
    verdict = " (missed)" if ratio and ratio < target else ""
    print_row(
        outcome.job.name, *our_cells, *peer_cells, f"{ratio:.2f}x" if ratio else "-", f"{target:g}x{verdict}"
    )
