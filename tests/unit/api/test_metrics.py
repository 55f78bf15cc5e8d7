"""What the API's metrics say of a simulated cluster."""

import cProfile
import gc
import pstats

import pytest
from prometheus_client import generate_latest

from tests.support.controllers.metrics import by, crash, state, value
from tests.support.controllers.regions import Regions
from tests.support.controllers.world import World

RESTARTS = "covey_service_restarts_total"
FAILED_AT = "covey_deployment_failure_timestamp_seconds"
MOVED_AT = "covey_deployment_progress_timestamp_seconds"


def test_nothing_but_a_restart_moves_the_count_of_restarts(world):
    world.deploy(replicas=3)
    assert value(world, RESTARTS) == 0
    crash(world, 1, times=8)
    crash(world, 3)
    seen = world.record(lambda: world.status().restarts)
    world.collect()
    world.resume("status")
    world.cut_off(world.task(1).node)
    world.scale(2)
    world.deploy(replicas=2, command="new")
    world.collect()
    assert set(seen) == {9}
    crash(world, 2)
    assert value(world, RESTARTS) == 10


@pytest.mark.parametrize(
    "erase", [World.collect, lambda world: world.deploy(replicas=2, command="new")]
)
def test_restarts_during_an_outage_of_the_status_controller_are_counted(world, erase):
    world.deploy(replicas=2)
    crash(world, 1)
    world.stopped.add("status")
    crash(world, 1, times=2)
    crash(world, 2)
    erase(world)
    world.resume("status")
    assert value(world, RESTARTS) == 4


def test_giving_up_is_no_restart_and_a_recreated_service_starts_at_zero(world):
    spec = {"restart": {"attempts": 1}}
    world.deploy(**spec)
    crash(world, 1)
    world.crash(1)
    world.deploy(**spec)
    assert (world.task(1).serving, value(world, RESTARTS)) == (True, 1)
    world.delete()
    world.deploy(**spec)
    assert value(world, RESTARTS) == 0


def test_pending_tasks_are_counted_by_cause_until_they_are_placed(world):
    spec = {"task": {"resources": {"memory": "5Gi"}}}
    world.deploy(replicas=2, **spec)
    world.crash(1)
    assert by("cause", world, "covey_service_pending_tasks") == {"restart-delay": 1}
    world.wait("1m")
    world.stopped.add("scheduler")
    world.scale(5)
    assert by("cause", world, "covey_service_pending_tasks") == {"queued": 3}
    world.resume("scheduler")
    assert by("cause", world, "covey_service_pending_tasks") == {"memory": 2}
    world.scale(3)
    assert by("cause", world, "covey_service_pending_tasks") == {}


def test_a_node_shows_what_it_offers_and_what_is_reserved_until_the_exit():
    world = World(nodes=1, cpu=4, memory="8Gi", disk="100Gi")
    resources = {"cpu": 0.25, "memory": "1Gi"}
    world.deploy(replicas=2, command="linger", task={"resources": resources, "disk": "2Gi"})
    world.set_availability("node-1", "cordoned")
    world.scale(1)
    expected = {
        "cordoned": 1,
        "tasks": 2,
        "capacity_cpu_cores": 4,
        "capacity_memory_bytes": 8 << 30,
        "capacity_disk_bytes": 100 << 30,
        "reserved_cpu_cores": 0.5,
        "reserved_memory_bytes": 2 << 30,
        "reserved_disk_bytes": 4 << 30,
    }
    assert {name: value(world, f"covey_node_{name}") for name in expected} == expected
    world.exit(world.live()[1])
    assert value(world, "covey_node_reserved_cpu_cores", node="node-1") == 0.25


def test_a_failure_shows_although_it_was_rolled_back(world):
    world.deploy()
    world.deploy(command="second")
    world.apply(command="crash")
    world.wait("5m")
    world.collect()
    assert value(world, "covey_deployment_state", state="successful") == 1
    assert value(world, FAILED_AT) == world.deployment(version=3).status.finished_at.timestamp()
    world.deploy(command="fixed")
    assert by("service", world, FAILED_AT) == {}


def test_a_rollout_says_what_it_waits_for_and_an_abort_is_no_failure(world):
    world.deploy(replicas=2)
    assert by("waiting_for", world, MOVED_AT) == {}
    world.apply(replicas=2, command="new", update={"canaries": 1})
    assert by("waiting_for", world, MOVED_AT).keys() == {"tasks"}
    world.run_until(lambda: world.deployment().status.awaiting_promotion)
    since = world.now.timestamp()
    world.wait("2h")
    assert by("waiting_for", world, MOVED_AT) == {"promotion": pytest.approx(since, abs=1)}
    world.rollout("pause")
    assert by("waiting_for", world, MOVED_AT).keys() == {"resume"}
    world.rollout("abort")
    assert by("service", world, FAILED_AT) == {}


def test_a_region_that_waits_for_its_turn_shows_it_before_it_has_the_service():
    regions = Regions(("east", "west"))
    regions.apply(maxParallel=1)
    regions.exchange()
    assert regions["west"].service() is None
    assert value(regions["west"], "covey_deployment_state", state="pending") == 1
    assert by("waiting_for", regions["west"], MOVED_AT).keys() == {"regions"}


def scrape_cost(placed, pending):
    world = World(nodes=1, cpu=placed)
    world.apply(replicas=placed + pending, task={"resources": {"cpu": 1}})
    generate_latest(state(world))  # The first builds the indexes.
    gc.collect()  # Or other tests' finalizers might be counted.
    with cProfile.Profile() as profile:
        text = generate_latest(state(world))
    return pstats.Stats(profile).total_calls, text.count(b"\n")


def test_a_scrape_visits_no_task_and_has_no_series_for_one():
    (few_calls, few_lines), (many_calls, many_lines) = scrape_cost(1, 1), scrape_cost(150, 150)
    assert many_lines == few_lines
    assert many_calls < few_calls + 150
