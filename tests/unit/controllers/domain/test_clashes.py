"""Published ports and aliases change in place, and no rollout takes one from another service."""

import pytest

from covey.controllers.domain.clashes import refuse_clashes
from covey.schemas.errors import NotAllowed
from tests.support.controllers.regions import Regions
from tests.support.objects import manifest


def task(*aliases, command="sleep", **port):
    return {"command": [command], "ports": {"http": port}, "network": {"aliases": aliases}}


def test_names_clients_and_published_ports_restart_nothing_and_need_no_canary(world):
    spec = {"replicas": 3, "update": {"canaries": 1}}
    world.deploy(task=task(), **spec)
    started = list(world.fleet.started)
    world.deploy(task=task(publish=80) | {"network": {"aliases": ["a"], "allowFrom": []}}, **spec)
    assert (world.versions(), world.fleet.started) == ([2, 2, 2], started)
    world.rollout("undo")
    world.wait("1m")
    assert (world.service().spec.task.published, world.fleet.started) == ({}, started)


def test_a_rollback_leaves_out_what_another_service_has_taken(world):
    world.deploy(task=task("shop", "front", publish=80))
    world.apply(task=task(command="unready"))
    world.deploy("other", task=task("shop", publish=80))
    world.rollout("abort")
    world.wait("1m")
    restored = world.service().spec.task
    assert (restored.command, restored.network.aliases) == (("sleep",), ("front",))
    assert (restored.published, world.status().health) == ({}, "healthy")
    reason = world.deployment(version=2).status.reason
    assert "But web cannot publish port 80/tcp: the service other publishes it" in reason
    assert 'But web cannot have the alias "shop"' in reason
    with pytest.raises(NotAllowed, match="the service other publishes it"):
        world.rollout("undo", to=1)
    world.delete("other")
    world.rollout("undo", to=1)
    assert world.service().spec.task.published == {"80/tcp": "http"}


def test_a_port_that_a_task_was_given_is_refused_until_that_task_ends(world):
    world.deploy("other", task=task())
    holder = world.task(1, "other")
    wanted = {"default/web": manifest(task=task(publish=holder.placement.ports["http"])).spec}
    with pytest.raises(NotAllowed, match=f"the task {holder.metadata.name} was given it"):
        refuse_clashes(world.view, wanted)
    world.delete("other")
    refuse_clashes(world.view, wanted)


def test_a_rollout_fails_in_a_region_where_its_port_was_taken_meanwhile():
    regions = Regions(["east", "west"])
    regions.deploy()
    regions["west"].deploy("other", task=task(publish=80))
    rules = {"regions": [{"name": "east"}, {"name": "west"}], "onFailure": "fail-all"}
    regions.propose("east", manifest(task=task(publish=80), multiregion=rules))
    regions.run("1m")
    assert regions.states() == ["failed", "failed"]
    assert "the service other publishes it" in regions.deployment("west").status.reason
    assert [world.service().spec.task.published for world in regions.values()] == [{}, {}]
