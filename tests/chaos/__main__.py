"""Kills, freezes and partitions against a real region on loopback. See docs/internals/chaos.md."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.forks import detach_forks
from tests.chaos.report import report
from tests.chaos.rig import Rig
from tests.chaos.run import run
from tests.chaos.schedule import CONTROLLERS, Timing, schedule
from tests.support.cluster import warm

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=500, help="how many (default: 500)")
    parser.add_argument("--seed", type=int, default=1, help="decides which, and when (default: 1)")
    parser.add_argument("--keep", action="store_true", help="keep the evidence of a pass too")
    options = parser.parse_args()
    if not 1 <= options.faults <= 10_000:
        parser.error(f"--faults is {options.faults}; give a number from 1 to 10000")

    timing = Timing()
    faults = schedule(options.faults, options.seed, timing)
    print(f"Seed {options.seed}: about {faults[-1].at + 30:.0f} s.", file=sys.stderr)
    if warm.WANTED:
        detach_forks()
    directory, keep = Path(tempfile.mkdtemp(prefix="covey-chaos-")), True
    rig = Rig(directory, timing, CONTROLLERS)
    try:
        _on_stop(_interrupt)
        outcome = run(rig, faults, timing)
        print(report(outcome, timing))
        _save(outcome, directory)
        keep = options.keep or bool(outcome.problems)
        return 1 if outcome.problems else 0
    except KeyboardInterrupt:
        keep = options.keep
        return 130
    finally:
        _on_stop(signal.SIG_IGN)
        rig.close()
        if keep:
            print(f"The logs and records are in {directory}", file=sys.stderr)
        else:
            shutil.rmtree(directory)


def _on_stop(handler):
    for number in _STOPS:
        signal.signal(number, handler)


def _interrupt(*_):
    _on_stop(signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
    raise KeyboardInterrupt


def _save(outcome, directory):
    offset = time.time() - time.monotonic()
    faults = [
        f"{time.strftime('%T', time.gmtime(injection.began + offset))} {injection.began:.2f} "
        f"{injection.fault.action} {injection.target} for {injection.fault.seconds:.1f}s "
        f"{' '.join(injection.fault.peers)}\n"
        for injection in outcome.injections
    ]
    (directory / "faults.txt").write_text("".join(faults))
    (directory / "events.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in outcome.events))
    (directory / "memory.json").write_text(json.dumps(outcome.samples))


if __name__ == "__main__":
    sys.exit(main())
