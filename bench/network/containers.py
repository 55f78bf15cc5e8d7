"""Covey and a single-node Docker Swarm take turns to start many containers."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

from bench.clusters import poll
from bench.figures import COVEY, Figure, amount, median_of
from bench.network.sides import SWARM, Side, covey, cpu_seconds, require, swarm
from bench.options import Options
from tests.support.docker.engine import containers
from tests.support.network.node import Container


def many_containers(options: Options) -> Iterator[Figure]:
    """From creating the service until each of its containers has answered a request by its name.

    The requests come from another container, once the orchestrator says that all run.
    """
    require()
    with ExitStack() as stack:
        sides: dict[str, Side] = {COVEY: stack.enter_context(covey(1))}
        if options.peers:
            sides[SWARM] = stack.enter_context(swarm(1, options.patience))
        for side in sides.values():
            side.start("client", 0)
        samples: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        for turn, count in enumerate([1, *[options.containers] * options.rounds]):
            for who in sorted(sides, reverse=turn % 2 == 0):
                sample = _start_and_remove(sides[who], count)
                if turn:  # The first only warms up.
                    samples[who].append(sample)
        storage = sides[COVEY].nodes[0].run("docker", "info", "--format={{.Driver}}")
    row = f"{options.containers} containers running and reachable by name"
    for who in sides:
        reachable, running, cpu = zip(*samples[who], strict=True)
        note = f"running after {amount(statistics.median(running))}; "
        note += f"{amount(statistics.median(cpu))} of CPU with the Engine's, on {storage}"
        yield median_of(row, list(reachable), who, note)


def _start_and_remove(side: Side, count: int) -> tuple[float, float, float]:
    client, [node] = side.container("client"), side.nodes
    used, began = cpu_seconds(*side.machines), time.perf_counter()
    side.start("web", 0, count)
    running = time.perf_counter() - began
    answered = client.run("peer", "meet", "web", 80, count).split()
    reachable = time.perf_counter() - began
    used = cpu_seconds(*side.machines) - used

    started = {Container(node, each["Id"]).hostname for each in node.containers()}
    if set(answered) != started - {client.hostname}:
        raise RuntimeError(f"{sorted(answered)} answered, but the Engine runs {sorted(started)}")
    side.remove("web")
    poll(lambda: len(containers(node.socket)) == 1, 0.25)
    return reachable, running, used
