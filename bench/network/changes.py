"""How long a change takes to reach another node, with a small table and with a large one."""

import select
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import product

from bench.clusters import await_running, await_success, last_commit, poll
from bench.figures import Figure, amount, median_of
from bench.network.sides import Covey, covey, cpu_seconds, require
from bench.options import Options
from covey.agent.network.mesh.dns_server import query_for
from tests.support.network.node import Container
from tests.support.network.traffic import REFUSED, Flow, attempt, reach, resolve
from tests.support.network.world import World
from tests.support.paths import ROOT

_SIMULATED_NODES, _REPLICAS, _FEW_SERVICES, _BATCH = 100, 10, 10, 250
_METERED_SERVICES, _METERED_TASKS = 3, 50
"""Adding them takes 30 s, so the busy and the idle time each hold one of the agent's surveys."""
_CHECK_PORT = 81
_PAUSE_SECONDS = 0.001
_SIMULATED = {"constraints": ["node.name != node-1", "node.name != node-2"]}


def ready_to_traffic(options: Options) -> Iterator[Figure]:
    require()
    for encrypted in (True, False):
        with covey(2, encrypted=encrypted) as side:
            client = _client(side)
            seconds = [_turn_ready(side.world, client) for _ in range(options.samples)]
        row = "From a task turning ready until another node sends it traffic"
        yield median_of(f"{row}, {'encrypted' if encrypted else 'unencrypted'}", seconds)


def one_change(options: Options) -> Iterator[Figure]:
    """Two real nodes, among simulated ones whose containers fill the table."""
    require()
    with covey(2) as side:
        world, client = side.world, _client(side)
        _start_fleet(world)
        small: list[float] = []
        for first, services in ((0, _FEW_SERVICES), (_FEW_SERVICES, options.table_services)):
            _add_services(world, client, range(first, services))
            ready = [_turn_ready(world, client) for _ in range(options.samples)]
            added = _add_tasks(world, client, f"more-{services}", options.samples)
            cpu = _cpu_per_task(world, client, f"metered-{services}")
            costs = [statistics.median(ready), statistics.median(added), cpu]
            notes = [
                f"{cost / was:.2f}x its {amount(was)} with {_FEW_SERVICES} services"
                for cost, was in zip(costs, small, strict=False)
            ] or [""] * len(costs)
            small = costs
            size = f"with {services:,} services and {services * _REPLICAS:,} addresses"
            yield median_of(
                f"A task turns ready, until it gets traffic, {size}", ready, note=notes[0]
            )
            yield median_of(
                f"A task is added, until its name resolves, {size}", added, note=notes[1]
            )
            yield Figure(f"A task is added: each node's CPU, {size}", cpu, note=notes[2])


def _client(side: Covey) -> Container:
    side.start("client", 0)
    side.start("warm", 1)
    client = side.container("client")
    reach(client, "warm")
    return client


def _turn_ready(world: World, client: Container) -> float:
    """From the connection of the first check that passes, until the service's address answers.

    The check's port is this process's own socket in the task's network, so that moment is exact.
    """
    check = {"tcp": True, "interval": "100ms", "startPeriod": "10m"}
    task = {"ports": {"check": {"container": _CHECK_PORT}}, "check": check}
    world.deploy("late", "node-2", task=task, wait=False)
    await_running(world, "late", 1)
    server = world.container(*world.running("late"))
    reach(client, "late-1")
    [address] = resolve(client, "late")
    time.sleep(0.3)  # So that a sample does not queue behind the work of the task's start.
    if (early := attempt(client, address)) != REFUSED:
        raise RuntimeError(f"before its task was ready, the service gave {early!r}")
    with server.network(), socket.create_server(("", _CHECK_PORT)) as listener:
        if not select.select([listener], [], [], 30)[0]:
            raise TimeoutError("the task was not checked")
        began = time.perf_counter()
        poll(lambda: _answerer(client, address) == server.hostname, _PAUSE_SECONDS)
        elapsed = time.perf_counter() - began
        world.delete("late")
    poll(lambda: not world.tasks("late") and not resolve(client, "late"), 0.05)
    return elapsed


def _answerer(client: Container, address: str) -> str | None:
    try:
        with Flow(client, address) as flow:
            return flow.ask().server
    except ConnectionRefusedError:
        return None


def _start_fleet(world: World) -> None:
    settings = (world.client_file.parents[1] / "agent/covey.env").read_text().split()
    # The last argument puts them on the mesh. No table will have that many tasks.
    fleet = [sys.executable, "-m", "bench.fleet", _SIMULATED_NODES, 0, 10**9]
    world.control.start("fleet", "env", "--chdir", ROOT, *settings, *fleet)

    def joined() -> bool:
        networks = [node["status"].get("network") or {} for node in world.nodes()]
        return sum(bool(each.get("subnet")) for each in networks) == _SIMULATED_NODES + 2

    poll(joined, 0.5)


def _add_services(world: World, client: Container, numbers: range) -> None:
    spec = {"replicas": _REPLICAS, "task": {"image": "simulated"}, "placement": _SIMULATED}
    service = {"apiVersion": "covey/v1", "kind": "Service", "spec": spec}
    items = [service | {"metadata": {"name": f"filler{number}"}} for number in numbers]
    for first in range(0, len(items), _BATCH):
        world.request("POST", "/v1/apply", json={"items": items[first:][:_BATCH]})
    every = f"for n in $(seq 0 {numbers.stop - 1}); do peer resolve tasks.filler$n || :; done"

    def in_table() -> bool:
        addresses = {line for line in client.sh(every).splitlines() if "error" not in line}
        return len(addresses) == numbers.stop * _REPLICAS

    poll(in_table, 2)
    await_success(world, world.service(f"filler{numbers[-1]}")["rollout"]["deployment"])
    poll(lambda: _is_quiet(world), 0)


def _is_quiet(world: World) -> bool:
    before = last_commit(world)
    time.sleep(1)
    return last_commit(world) == before


def _add_tasks(world: World, client: Container, name: str, samples: int) -> list[float]:
    """From sending one more replica to the API. It is simulated, so it starts at once."""
    seconds: list[float] = []
    for replicas in range(1, samples + 1):
        host = f"{name}-{replicas}.default.covey"
        with client.network(), socket.socket(type=socket.SOCK_DGRAM) as resolver:
            nameserver = client.path("/etc/resolv.conf").read_text().partition("nameserver")[2]
            resolver.settimeout(10)
            resolver.connect((nameserver.split()[0], 53))
            if _resolves(resolver, host):
                raise RuntimeError(f"{host} resolves before it exists")
            began = time.perf_counter()
            world.apply(name, replicas=replicas, task={"image": "simulated"}, placement=_SIMULATED)
            poll(lambda host=host: _resolves(resolver, host), _PAUSE_SECONDS)
            seconds.append(time.perf_counter() - began)
        time.sleep(0.1)
    return seconds


def _cpu_per_task(world: World, client: Container, name: str) -> float:
    """What the client's node uses for each added task, beyond what it uses idle in that time."""
    node = client.machine
    used, began = cpu_seconds(node), time.monotonic()
    changes = list(product(range(_METERED_SERVICES), range(1, _METERED_TASKS + 1)))
    for done, (number, replicas) in enumerate(changes, 1):
        service = f"{name}-{number}"
        world.apply(service, replicas=replicas, task={"image": "simulated"}, placement=_SIMULATED)
        time.sleep(max(began + 0.2 * done - time.monotonic(), 0))  # So that none are merged.
    busy, elapsed = cpu_seconds(node), time.monotonic() - began
    if len(resolve(client, f"tasks.{name}-{_METERED_SERVICES - 1}")) != _METERED_TASKS:
        raise RuntimeError("the node has not kept up with the changes")
    time.sleep(elapsed)
    return ((busy - used) - (cpu_seconds(node) - busy)) / len(changes)


def _resolves(resolver: socket.socket, host: str) -> bool:
    """A bare query for its address, since starting a program would cost more than the change."""
    resolver.send(query_for(host))
    return resolver.recv(512)[6:8] != b"\0\0"
