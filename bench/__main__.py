"""Runs Covey and each peer back to back, and prints the figures and their ratios."""

import argparse
import signal
import sys
import time
import traceback
from dataclasses import fields
from functools import partial

from bench import cases, jobs, scale, takeover
from bench.figures import COVEY, Figure, Rows, Skipped, compare, describe
from bench.isolation import Case, isolated
from bench.network import changes, containers, traffic
from bench.nomad import cases as nomad
from bench.options import Options
from bench.stacks import cases as stacks


def _nomad(case: Case) -> Case:
    return isolated(case, "nomad", cgroup="nomad")


CASES: dict[str, tuple[Case, Case | None]] = {
    "submit": (cases.submit_to_started, _nomad(nomad.submit_to_started)),
    "rest": (cases.at_rest, _nomad(nomad.at_rest)),
    "rolling": (cases.rolling_update, _nomad(nomad.rolling_update)),
    "processes": (cases.many_processes, _nomad(nomad.many_processes)),
    "scale": (scale.many_tasks, _nomad(nomad.many_tasks)),
    "scale-mesh": (scale.many_tasks_on_mesh, None),
    "idle": (partial(scale.many_tasks, idle=True), _nomad(nomad.many_tasks)),
    "spread": (partial(scale.many_tasks, spread=True), _nomad(nomad.spread_tasks)),
    "huge": (scale.huge, None),
    "services": (scale.many_services, None),
    "batch": (jobs.short_tasks, _nomad(nomad.short_tasks)),
    "one-off": (jobs.one_off, None),
    "schedules": (jobs.schedules, None),
    "containers": (containers.many_containers, None),  # These three take turns with their peer.
    "traffic": (traffic.across_nodes, None),
    "stack": (stacks.first_deployment, None),
    "unchanged": (stacks.unchanged, None),
    "ready": (changes.ready_to_traffic, None),
    "change": (changes.one_change, None),
    "room": (cases.freed_memory_to_started, None),
    "takeover": (takeover.takeover, None),
}
_ON_REQUEST = ("scale", "scale-mesh", "room", "takeover")
_JOBS = ("batch", "one-off", "schedules")
"""What the name `jobs` stands for."""


class Run:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._ours: dict[str, Figure] = {}
        self.ratios: list[str] = []
        self.failed: list[str] = []

    def measure(self, name: str, case: Case) -> None:
        try:
            for figure in case(self._options):
                print(f"  {figure.row}\n    {describe(figure)}", flush=True)
                if ratio := self._ratio(figure):
                    print(f"    => {ratio}", flush=True)
                    self.ratios.append(f"{figure.row}: {ratio}")
        except Skipped as reason:
            print(f"  Skipped {name}: {reason}", flush=True)
        except Exception:
            print(f"  Failed {name}:\n{traceback.format_exc()}", flush=True)
            self.failed.append(name)

    def _ratio(self, figure: Figure) -> str | None:
        options = self._options
        if figure.who != COVEY:
            return compare(self._ours[figure.row], figure) if figure.row in self._ours else None
        smaller = self._ours.get(Rows.tasks(options.tasks, options.nodes))
        self._ours[figure.row] = figure
        if smaller and figure.row == Rows.tasks(options.huge_tasks, options.huge_nodes):
            return f"{figure.value / smaller.value:.1f}x the time of {options.tasks:,}"
        return None


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parse() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    choices = f"any of {', '.join(CASES)}; default: all but {', '.join(_ON_REQUEST)}"
    choices += f". idle includes scale, and jobs stands for {', '.join(_JOBS)}"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=choices)
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="run only Covey")
    for option in fields(Options):
        if about := option.metadata.get("help"):
            flag, about = f"--{option.name.replace('_', '-')}", f"{about} ({option.default})"
            parser.add_argument(
                flag, type=_positive, default=option.default, metavar="N", help=about
            )
    given = vars(parser.parse_intermixed_args())
    names = given.pop("cases") or [name for name in CASES if name not in _ON_REQUEST]
    names = [each for name in names for each in (_JOBS if name == "jobs" else [name])]
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"no such case: {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if min(given["nodes"], given["huge_nodes"]) < 2:
        parser.error("--nodes and --huge-nodes must be at least 2")
    if given["stack_services"] > 250:
        parser.error("--stack-services must be at most 250, which fills one node's subnet")
    return names, Options(**given)


def main() -> int:
    names, options = _parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    run, began = Run(options), time.monotonic()
    for name in names:
        print(f"{name} (at {time.monotonic() - began:.0f} s)", flush=True)
        ours, peer = CASES[name]
        run.measure(name, ours)
        if peer and options.peers:
            run.measure(f"the peer's {name}", peer)
    print(f"\nDone in {time.monotonic() - began:.0f} s.", *run.ratios, sep="\n")
    if run.failed:
        print(f"Failed: {', '.join(run.failed)}")
    return 1 if run.failed else 0


if __name__ == "__main__":
    sys.exit(main())
