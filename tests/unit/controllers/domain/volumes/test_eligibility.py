"""Which nodes may take a task, and what is said of those that may not."""

import pytest

from covey.controllers.domain.services.eligible_nodes import Requirements
from covey.schemas.manifest.capabilities import parse_allows
from covey.schemas.objects.node import Condition, ConditionType
from covey.schemas.objects.task import Cause
from tests.support.controllers.fleet import Fleet
from tests.support.objects import manifest

LIMITED = {"limits": {"memory": "64Mi"}}
READ_ONLY = {"volumes": [{"name": "data", "path": "data", "readOnly": True}]}
BARE = {"enforces_limits": False, "enforces_read_only": False, "best_effort": False}


def fleet_of(**status):
    fleet = Fleet()
    return fleet, fleet.edit(fleet.node("node-1"), "status", **BARE | status)


def suits(node, namespace="default", **task):
    return Requirements.of(manifest(task=task).spec, namespace).met_by(node)


def test_permissions_are_read_with_their_namespaces():
    assert parse_allows(" process:a, process : b,host-paths,") == {
        "process:a",
        "process:b",
        "host-paths",
    }
    assert "privileged:a" in parse_allows("all:a")
    assert all(grant.endswith(":a") for grant in parse_allows("all:a"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("process:", "names no namespace"),
        ("process:Team_A", "Team_A"),
        ("process:a,b", "write process:b"),
        ("proces:a", '"process"'),
    ],
)
def test_a_doubtful_permission_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_allows(text)


def test_a_permission_for_one_namespace_admits_no_other():
    fleet, node = fleet_of(allows=("process:team-a",))
    [task] = fleet.deploy()
    assert task.status.cause is Cause.PERMISSION
    assert task.status.reason == (
        "It needs a node that allows process; node-1 does not. "
        "Start an agent with `--allow process:default`."
    )
    assert (suits(node), suits(node, "team-a")) == (False, True)
    assert not suits(node, "team-a", volumes=[{"host": "/var", "path": "var"}])
    fleet.edit(node, "status", allows=("process:default", "process:team-a"))
    assert fleet.settled(task).node == "node-1"


@pytest.mark.parametrize(
    ("task", "what", "flag"),
    [
        (LIMITED, "limits", "enforces_limits"),
        ({"sidecars": {"b": {"command": ["b"], **LIMITED}}}, "limits", "enforces_limits"),
        (READ_ONLY, "readOnly volumes", "enforces_read_only"),
        (LIMITED | READ_ONLY, "limits", "best_effort"),
    ],
)
def test_a_process_goes_only_where_its_restrictions_hold(task, what, flag):
    fleet, node = fleet_of()
    [waiting] = fleet.deploy(task=task)
    assert f"enforces {what} on processes; node-1 does not." in waiting.status.reason
    assert not suits(node, **task)
    assert suits(fleet.edit(node, "status", **{flag: True}), **task)
    assert fleet.settled(waiting).node == "node-1"


def test_a_container_needs_no_such_node():
    fleet, _ = fleet_of(drivers=("docker",))
    assert fleet.deploy(task={"image": "x"} | LIMITED | READ_ONLY)[0].node == "node-1"


def test_a_full_disk_is_named():
    fleet, _ = fleet_of(conditions=(Condition(type=ConditionType.DISK_FULL, message="Full."),))
    assert "node-1 is out of disk space" in fleet.deploy()[0].status.reason


def test_the_advice_for_a_missing_driver_is_the_nodes_own():
    problem = "The user covey may not open /var/run/docker.sock; add it to the group docker."
    fleet, _ = fleet_of(driver_problems={"docker": problem})
    reason = fleet.deploy(task={"image": "x"})[0].status.reason
    assert reason == f"It needs the docker driver; node-1 lacks it. On node-1: {problem}"
