"""Race sgfast against other libraries to a relative gap of 1e-6, and print a Markdown table."""

import argparse
import sys
from pathlib import Path

import shortlist
from datasets import MissingData
from jobs import JOBS, SUITES, Job, Problem
from objective import GAP, objective
from peers import peers_for
from report import Outcome, print_outcome, print_race_header
from search import FIRST_LIMIT, log, search
from through import ENTRANCES, LAYOUTS, in_layout
from timing import DidNotFinish, PeerProcess, Run, repeat, timed


def time_sgfast(problem: Problem, outcome: Outcome, options: argparse.Namespace) -> None:
    try:
        fit = ENTRANCES[options.through](problem)
        X = in_layout(outcome.job, problem, options.layout, categories=options.through == "estimators")
        seconds, (solution, outcome.result) = repeat(lambda: timed(lambda: fit(X)))[0]
    except (ValueError, TypeError, RuntimeError) as error:
        log(f"{outcome.job.name}: sgfast failed: {error!r}")
        return
    outcome.ours = Run("sgfast", GAP, seconds, objective(problem, *solution))
    if outcome.ours.value < outcome.best_value * (1 - GAP):
        log(f"{outcome.job.name}: sgfast's {outcome.ours.value:.10g} is below any value in the shortlist")
    outcome.best_value = min(outcome.best_value, outcome.ours.value)


def time_peer(problem: Problem, outcome: Outcome, setting: Run, with_curve: bool) -> None:
    """Run a shortlisted peer again, tightening its tolerance for as long as it misses the gap."""
    tighter = [tol for tol in peers_for(problem)[setting.peer].tolerances if tol < setting.tol]
    fastest = outcome.fastest_peer
    limit = 3 * fastest.seconds + 1 if fastest else max(FIRST_LIMIT, 10 * setting.seconds)
    with PeerProcess(outcome.job.name, problem, setting.peer) as process:
        try:
            for tol in (setting.tol, *tighter):
                runs = process.run_repeatedly(tol, limit)
                outcome.peer_runs += runs
                outcome.best_value = min(outcome.best_value, *(run.value for run in runs))
                if any(run.reaches(outcome.best_value) for run in runs):
                    break
                log(f"{outcome.job.name}: {setting.peer} misses the gap at tol {tol:.0e}")
            if with_curve:
                for factor in (10, 100, 1000) if setting.tol else ():
                    outcome.peer_runs.append(process.run_once(factor * setting.tol, limit))
        except DidNotFinish as reason:
            log(f"{outcome.job.name}: {setting.peer}: {reason}")


def race(job: Job, options: argparse.Namespace) -> Outcome:
    problem = job.load()
    if options.search:
        search(job.name, problem, options.search)
    known = shortlist.read(job.name)
    outcome = Outcome(job, known.best_value)
    if not known.runs:
        log(f"{job.name}: no peer is shortlisted; run with --search")
    if not options.peers_only:
        time_sgfast(problem, outcome, options)
    if options.search and options.peers_only:
        outcome.peer_runs += known.runs  # just measured, and there is nothing to set beside them
    elif not options.alone:
        for setting in known.runs:
            time_peer(problem, outcome, setting, with_curve=options.plot is not None)
    return outcome


def parse_arguments() -> argparse.Namespace:
    epilog = f"suites: {', '.join(SUITES)}. jobs: {', '.join(JOBS)}."
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog)
    parser.add_argument("names", nargs="*", default=["main"], metavar="JOB", help="jobs or suites (main)")
    parser.add_argument("--plot", type=Path, metavar="DIR", help="draw gap against time, and the ratios")
    parser.add_argument("--search", action="store_true", help="try every peer first; rewrite the shortlist")
    parser.add_argument("--among", nargs="+", metavar="PEER", help="search only these, such as 'glum/*'")
    parser.add_argument("--through", choices=ENTRANCES, default="minimize", help="how sgfast is called")
    parser.add_argument("--layout", choices=LAYOUTS, default="rows", help="how sgfast is given X")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--alone", action="store_true", help="time only sgfast")
    sides.add_argument("--peers-only", action="store_true", help="time only the peers")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in JOBS and name not in SUITES]:
        parser.error(f"unknown job {', '.join(unknown)}; {epilog}")
    if options.among and not options.search:
        parser.error("--among needs --search")
    options.search = (options.among or ["*"]) if options.search else []
    return options


def main() -> None:
    options = parse_arguments()
    jobs = [job for name in options.names for job in SUITES.get(name) or [JOBS[name]]]
    outcomes = []
    print_race_header()
    for job in dict.fromkeys(jobs):
        try:
            outcomes.append(race(job, options))
        except MissingData as reason:
            log(f"{job.name} is skipped: {reason}")
        else:
            print_outcome(outcomes[-1])
    if not outcomes:
        sys.exit("no job could run")
    if options.plot:
        import plots

        plots.draw_all(outcomes, options.plot)


if __name__ == "__main__":
    main()
