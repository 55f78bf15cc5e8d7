"""Run the real decisions under simulated faults. docs/internals/simulation.md explains it."""

import argparse
import gc
import logging
import os
import sys
import time
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context

_HASH_SEED = "0"


def main():
    import structlog

    from tests.simulation.planted_faults import PLANTED_FAULTS, PLANTED_IN_JOBS

    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=_positive, default=200, help="how many seeds to run (default: 200)")
    add("--first", type=int, default=0, help="the first seed (default: 0)")
    add("--jobs", type=_positive, default=os.cpu_count(), help="processes (default: one per core)")
    add("--replay", type=int, metavar="SEED", help="run one seed, and print its trace")
    add(
        "--plant",
        choices=PLANTED_FAULTS,
        help="plant a fault, and stop at the seed that catches it",
    )
    add("--only", choices=("services", "jobs"), help="skip the seeds that are about the other")
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    plant, invariant = PLANTED_FAULTS.get(options.plant, (nullcontext, None))
    if options.plant:
        options.only = "jobs" if options.plant in PLANTED_IN_JOBS else "services"
    with plant():
        return _run(options, invariant) if options.replay is None else _replay(options.replay)


def _positive(text):
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def _replay(seed):
    from tests.simulation.scenario import run_seed

    trace = []
    problem = run_seed(seed, trace)
    print(*trace, f"seed {seed}: {problem or 'passed'}", sep="\n")
    return bool(problem)


def _run(options, stop_at):
    from tests.simulation.scenario import has_jobs, run_seed

    seeds, began = range(options.first, options.first + options.seeds), time.monotonic()
    if options.only:
        seeds = [seed for seed in seeds if has_jobs(seed) == (options.only == "jobs")]
    ran = failed = 0
    # Workers are forked, so that they have the planted fault too.
    with get_context("fork").Pool(options.jobs) if options.jobs > 1 else nullcontext() as pool:
        run_all = partial(pool.imap, chunksize=10) if pool else map
        for seed, problem in zip(seeds, run_all(run_seed, seeds), strict=True):
            ran += 1
            if problem:
                failed += 1
                print(f"seed {seed}: {problem}", flush=True)
                if stop_at and problem.startswith(stop_at):
                    break
    print(f"{failed} of {ran} seeds failed, in {time.monotonic() - began:.0f}s")
    return bool(failed)


if __name__ == "__main__":
    # The order of a set of strings must be the same in every run.
    if os.environ.get("PYTHONHASHSEED") != _HASH_SEED:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": _HASH_SEED})
    sys.exit(main())
