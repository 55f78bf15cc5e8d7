"""Runs the benchmarks and prints what they measured."""

import argparse
from functools import partial

from . import cases, takeover

CASES = {
    "submit": ("Submit to process started", cases.submit_to_started),
    "room": ("Memory freed to a held global task started", cases.room_to_started),
    "rolling": ("Rolling update of 20 replicas, 5 at a time", cases.rolling_update),
    "takeover": ("A standby takes over all eight controllers", takeover.takeover),
    "scale": ("10,000 tasks on 1,000 simulated nodes", cases.many_tasks),
    "spread": ("The same, spread over 10 racks", partial(cases.many_tasks, spread=True)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"no such case: {', '.join(unknown)}")
    for name in names:
        title, measure = CASES[name]
        print(f"{title}: {measure()}", flush=True)


if __name__ == "__main__":
    main()
