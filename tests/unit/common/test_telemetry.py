"""What processes measure of their own work."""

from contextlib import nullcontext
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY

from covey.bus.cache.view import Change
from covey.bus.connection import measured_commit
from covey.bus.errors import ClaimTaken, StoreFull, Unavailable
from covey.controllers.scheduler.metrics import PlacementTimer
from covey.schemas import Task
from tests.support.controllers.world import World


def latencies(world):
    """Times the world's placements. Returns a function that gives the count and sum since."""
    timer, known = PlacementTimer(lambda: world.now), {}

    def tell():
        tasks = world.view.all(Task)
        pairs = (Change(known.get(key), tasks.get(key)) for key in {*known, *tasks})
        timer([change for change in pairs if change.old is not change.new])
        known.clear()
        known.update(tasks)

    def read(part, first_try):
        name = f"covey_scheduling_latency_seconds_{part}"
        return REGISTRY.get_sample_value(name, {"first_try": first_try})

    world.observers.append(tell)
    before = {(p, f): read(p, f) for p in ("count", "sum") for f in ("true", "false")}
    return lambda first_try: [read(p, first_try) - before[p, first_try] for p in ("count", "sum")]


def test_scheduling_latency_leaves_out_standby_and_keeps_waits_for_room_apart():
    world = World(nodes=1)
    since = latencies(world)
    spec = {"task": {"resources": {"memory": "5Gi"}}, "restart": {"delay": "30s"}}
    world.stopped.add("scheduler")
    world.apply(command="linger", **spec)
    world.now += timedelta(seconds=2)
    world.resume("scheduler")
    world.wait("1m")
    assert since("true") == pytest.approx([1, 2], abs=0.01)

    world.crash(1)
    world.wait("1m")
    world.apply(command="new", **spec)
    world.wait("1m")
    world.exit(world.live()[0])
    assert since("true") == pytest.approx([3, 2], abs=0.01)

    world.scale(2)
    world.wait("20s")
    world.add_node("node-2")
    assert since("false") == pytest.approx([1, 20], abs=0.01)


@pytest.mark.parametrize(
    ("error", "result"),
    [(None, "ok"), (ClaimTaken, "conflict"), (StoreFull, "refused"), (Unavailable, "unavailable")],
)
def test_a_commit_is_counted_under_its_result_alone(error, result):
    writer = {"writer": f"test-{result}"}
    with pytest.raises(error) if error else nullcontext(), measured_commit(writer["writer"]):
        if error:
            raise error("no")
    for each in ("ok", "conflict", "refused", "unavailable"):
        counted = REGISTRY.get_sample_value("covey_commits_total", writer | {"result": each})
        assert counted == (each == result)
    assert REGISTRY.get_sample_value("covey_commit_duration_seconds_count", writer) == 1
