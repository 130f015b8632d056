"""What the search found for each job, kept in shortlist.json so that a race need not search again."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from timing import Run

FILE = Path(__file__).with_suffix(".json")


@dataclass(frozen=True)
class Shortlist:
    best_value: float = math.inf  # the lowest objective seen
    runs: list[Run] = field(default_factory=list)  # fastest first; a race measures their times afresh


def read_all() -> dict[str, Shortlist]:
    entries = json.loads(FILE.read_text()) if FILE.exists() else {}
    return {
        name: Shortlist(entry["best_value"], [Run(**run) for run in entry["runs"]])
        for name, entry in entries.items()
    }


def read(job_name: str) -> Shortlist:
    return read_all().get(job_name, Shortlist())


def write(job_name: str, shortlist: Shortlist) -> None:
    runs = [replace(run, seconds=float(f"{run.seconds:.3g}")) for run in shortlist.runs]
    entries = read_all() | {job_name: replace(shortlist, runs=runs)}
    FILE.write_text(json.dumps({name: asdict(entries[name]) for name in sorted(entries)}, indent=1) + "\n")
