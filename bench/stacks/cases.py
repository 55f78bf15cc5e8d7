"""Deploying a Compose file, and applying it again unchanged."""

import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.clusters import Json, last_commit, poll
from bench.figures import COVEY, Figure, amount, median_of
from bench.network.sides import SWARM, cpu_seconds, require
from bench.options import Options
from bench.stacks import sides
from bench.stacks.files import CONTAINERS, PARTS, write_stack
from bench.stacks.sides import COMPOSE, Covey, Deployer


class Sample(NamedTuple):
    healthy: float
    returned: float
    cpu: float


def first_deployment(options: Options) -> Iterator[Figure]:
    """From starting the command until each container has passed its check, and until it returns."""
    require("docker", *["docker-compose"] * options.peers)
    samples: dict[tuple[str, bool], list[Sample]] = defaultdict(list)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        deployers: dict[str, Deployer] = {COVEY: stack.enter_context(sides.covey())}
        if options.peers:
            deployers[COMPOSE] = stack.enter_context(sides.compose())
            deployers[SWARM] = stack.enter_context(sides.swarm(options.patience))
        interval = f"{options.check_ms}ms"
        files = {o: write_stack(folder / str(o), interval, ordered=o) for o in (True, False)}
        # Swarm refuses a `depends_on` with conditions, and ignores one without.
        runs = [(who, o) for o in files for who in deployers if not (o and who == SWARM)]
        for turn in range(options.rounds + 1):
            for who, ordered in runs[::-1] if turn % 2 else runs:
                sample = _up_and_down(deployers[who], files[ordered], f"shop-{ordered:d}-{turn}")
                if turn:  # The first only warms up.
                    samples[who, ordered].append(sample)
    for ordered in (True, False):
        yield from _figures(
            {who: samples[who, ordered and who != SWARM] for who in deployers}, ordered
        )


def _figures(samples: dict[str, list[Sample]], ordered: bool) -> Iterator[Figure]:
    row = f"A stack of {len(PARTS)} services {'with' if ordered else 'without'} depends_on"
    caveats = {SWARM: "without depends_on, which it cannot honour"} if ordered else {}
    for who, own in samples.items():
        cpu = amount(statistics.median(each.cpu for each in own))
        note = caveats.get(who, f"{cpu} of CPU, less the command's")
        yield median_of(f"{row}, all healthy", [each.healthy for each in own], who, note)
    for who, own in samples.items():
        returned = [each.returned for each in own]
        yield median_of(f"{row}, reported healthy", returned, who, caveats.get(who, ""))


def _up_and_down(side: Deployer, file: Path, stack: str) -> Sample:
    with side.node.engine() as engine, ThreadPoolExecutor() as pool:
        used, began = cpu_seconds(*side.machines), time.time()
        query = {"since": f"{began:.6f}", "filters": json.dumps({"event": ["exec_die"]})}

        def last_to_pass() -> float:
            with engine.stream("GET", "/events", params=query) as events:
                return all_passed_at(map(json.loads, events.iter_lines()), CONTAINERS)

        witness = pool.submit(last_to_pass)
        try:
            side.up(file, stack)
        except BaseException:
            side.node.power_off()  # It ends the stream.
            raise
        returned = time.time()
        healthy, used = witness.result(), cpu_seconds(*side.machines) - used
    if (running := len(side.node.containers())) != CONTAINERS or healthy > returned:
        raise RuntimeError(f"{stack} was reported healthy too soon; {running} containers run")
    side.down(stack)
    return Sample(healthy - began, returned - began, used)


def all_passed_at(events: Iterator[Json], count: int) -> float:
    """When that many containers had passed a check, by an Engine's `exec_die` events.

    Every side's check is a process that the Engine starts, so no side's own word is needed.
    """
    passed: set[str] = set()
    for event in events:
        if event["Actor"]["Attributes"]["exitCode"] == "0":
            passed.add(event["Actor"]["ID"])
            if len(passed) == count:
                return event["timeNano"] / 1e9
    raise RuntimeError(f"only {len(passed)} of {count} containers passed a check")


def unchanged(options: Options) -> Iterator[Figure]:
    """Whole commands on a stack that runs and is healthy. None of them may commit anything."""
    require("docker")
    copies = max(1, options.stack_services // len(PARTS))
    with tempfile.TemporaryDirectory() as folder, sides.covey() as side:
        small = write_stack(Path(folder) / "small", f"{options.check_ms}ms")
        yield from _again(side, small, 1, options)
        side.down("small")
        # At the short interval, the large stack's checks alone would fill the cores.
        large = write_stack(Path(folder) / "large", "5m", copies=copies)
        yield from _again(side, large, copies, options)


def _again(side: Covey, file: Path, copies: int, options: Options) -> Iterator[Figure]:
    stack = file.parent.name
    side.up(file, stack)
    before = _last_commit_once_quiet(side)
    for verb in ("apply", "plan", "convert"):
        seconds = [_timed(side, verb, file, stack) for _ in range(options.rounds + 1)]
        if commits := _last_commit_once_quiet(side) - before:
            raise RuntimeError(f"an unchanged {verb} was followed by {commits} commits")
        row = f"`covey {verb}` of an unchanged stack of {copies * len(PARTS)} services"
        yield median_of(row, seconds[1:], note="no commit")  # The first only warms up.


def _timed(side: Covey, verb: str, file: Path, stack: str) -> float:
    began = time.perf_counter()
    side.covey(verb, file, stack)
    return time.perf_counter() - began


def _last_commit_once_quiet(side: Covey) -> int:
    seen: list[int] = []

    def still() -> bool:
        seen.append(last_commit(side.world))
        return seen[-2:-1] == seen[-1:]

    poll(still, 1)
    return seen[-1]
