"""Find the fastest peers on a job, each at the loosest tolerance that reaches the gap."""

import sys
from contextlib import suppress
from fnmatch import fnmatch

import shortlist
from jobs import Problem
from objective import GAP, relative_gap
from peers import Peer, peers_for
from timing import DidNotFinish, PeerProcess, Run

FIRST_LIMIT = 90.0  # seconds for a run, until some peer has finished
SHORT = 2.0  # seconds; such runs are noisy, and cheap to take again
SLOWEST_KEPT = 1.5  # times the fastest peer's time
MOST_KEPT = 3


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Search:
    def __init__(self, job_name: str, problem: Problem, known: shortlist.Shortlist) -> None:
        self.job_name, self.problem = job_name, problem
        self.best_value = known.best_value
        self.finishers = {run.peer: run for run in known.runs}

    def ranking(self) -> list[Run]:
        valid = [run for run in self.finishers.values() if run.reaches(self.best_value)]
        return sorted(valid, key=lambda run: run.seconds)

    def time_limit(self) -> float:
        ranking = self.ranking()
        return SLOWEST_KEPT * ranking[0].seconds + 0.3 if ranking else FIRST_LIMIT  # 0.3 s for a cold start

    def try_peer(self, peer: Peer) -> None:
        self.finishers.pop(peer.name, None)
        with PeerProcess(self.job_name, self.problem, peer.name) as process:
            try:
                run = self.loosest_run(process, peer.tolerances)
                if run.seconds < SHORT:
                    run = self.tighten_while_faster(process, self.best_repeat(process, run), peer.tolerances)
            except DidNotFinish as reason:
                log(f"  {peer.name}: {reason}")
                return
        self.finishers[peer.name] = run
        gap = relative_gap(run.value, self.best_value)
        log(f"  {peer.name}: {run.seconds:.3g} s at tol {run.tol:.0e}, gap {gap:.1e}")
        self.save()  # an interrupted search keeps what it has found

    def save(self) -> None:
        ranking = self.ranking()[:MOST_KEPT]
        kept = [run for run in ranking if run.seconds <= SLOWEST_KEPT * ranking[0].seconds]
        shortlist.write(self.job_name, shortlist.Shortlist(self.best_value, kept))

    def loosest_run(self, process: PeerProcess, tolerances: tuple[float, ...]) -> Run:
        """Go down the ladder a decade at a time, then back up as far as the gap is still reached."""
        for rung in range(0, len(tolerances), 2):
            run = process.run_once(tolerances[rung], self.time_limit())
            if run.value < self.best_value * (1 - GAP / 10):  # a new low: see how far this peer can go
                self.lower_best_value(process, run, tolerances[::-4])
            self.best_value = min(self.best_value, run.value)
            if run.reaches(self.best_value):
                above_the_ladder = [factor * run.tol for factor in (3, 10, 30, 100) if run.tol]
                return self.loosen(process, run, [tolerances[rung - 1]] if rung else above_the_ladder)
        raise DidNotFinish(f"stalls at a gap of {relative_gap(run.value, self.best_value):.1e}")

    def loosen(self, process: PeerProcess, run: Run, tolerances: list[float]) -> Run:
        with suppress(DidNotFinish):
            for tol in tolerances:
                looser = process.run_once(float(f"{tol:.0e}"), self.time_limit())
                if not looser.reaches(self.best_value):
                    break
                run = looser
        return run

    def tighten_while_faster(self, process: PeerProcess, run: Run, tolerances: tuple[float, ...]) -> Run:
        """A solver that shrinks its active set can be faster at a tighter tolerance. It gets the benefit."""
        with suppress(DidNotFinish):
            for tol in [tol for tol in tolerances if tol < run.tol][:4]:
                tighter = process.run_once(tol, self.time_limit())
                if tighter.seconds > 1.1 * run.seconds:
                    break
                if tighter.seconds < 0.9 * run.seconds and tighter.reaches(self.best_value):
                    run = self.best_repeat(process, tighter)
        return run

    def best_repeat(self, process: PeerProcess, run: Run) -> Run:
        with suppress(DidNotFinish):
            repeats = process.run_repeatedly(run.tol, self.time_limit())
            reaching = [again for again in repeats if again.reaches(self.best_value)]
            run = min([run, *reaching], key=lambda run: run.seconds)
        return run

    def lower_best_value(self, process: PeerProcess, run: Run, tightest_first: tuple[float, ...]) -> None:
        for tol in [tol for tol in tightest_first if tol < run.tol]:
            try:
                run = process.run_once(tol, min(FIRST_LIMIT, 10 * self.time_limit()))
                break
            except DidNotFinish as reason:
                log(f"  {run.peer} at tol {tol:.0e}: {reason}")
        self.best_value = min(self.best_value, run.value)


def search(job_name: str, problem: Problem, patterns: list[str]) -> None:
    """Update the shortlist with the peers that match the patterns, tried in that order."""
    peers, known = peers_for(problem), shortlist.read(job_name)
    leaders = [run.peer for run in known.runs if run.peer in peers]  # a fast start cuts the others off early
    names = dict.fromkeys(name for glob in patterns for name in [*leaders, *peers] if fnmatch(name, glob))
    untouched = [run for run in known.runs if run.peer in peers and run.peer not in names]
    state = Search(job_name, problem, shortlist.Shortlist(known.best_value, untouched))
    log(f"{job_name}: {problem.n:,} x {problem.d:,}")
    for name in names:
        state.try_peer(peers[name])
    for name, run in list(state.finishers.items()):
        if not run.reaches(state.best_value):  # a later peer moved the finishing line
            state.try_peer(peers[name])
    # A peer that stops short of the optimum can cut off those that would have shown it up.
    doubt = "" if len(state.ranking()) > 1 else ", which no second peer confirms"
    log(f"  best value {state.best_value:.10g}{doubt}")
