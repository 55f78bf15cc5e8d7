"""What the command line and the metrics say of trouble that services' health does not show."""

import asyncio
import json
from dataclasses import replace

import pytest

from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas import Metadata, NodeState
from covey.schemas.objects.node import Condition
from covey.schemas.objects.strangers import STRANGERS, Strangers, StrangersSpec
from tests.support.api.server import TOKEN
from tests.support.cluster import warm
from tests.support.cluster.dev import clean_environment
from tests.support.monitoring import gauge
from tests.support.objects import node


@pytest.fixture
async def covey(api, settings, controllers):
    await controllers.lead(*CONTROLLER_NAMES)
    env = clean_environment() | {"COVEY_URL": f"http://{settings.listen}", "COVEY_TOKEN": TOKEN}

    async def run(*arguments):
        return await asyncio.to_thread(warm.run, list(arguments), env=env, input="", timeout=60)

    return run


async def add_node(controllers, name, **status):
    made = node(name)
    await controllers.write(
        "dispatcher", None, replace(made, status=replace(made.status, **status))
    )


async def knock(controllers, **spec):
    record = Strangers(metadata=Metadata(name=STRANGERS), spec=StrangersSpec(**spec))
    await controllers.write("dispatcher", None, record)


@pytest.mark.parametrize(("condition", "code"), [("disk-full", 0), ("cloned", 3)])
async def test_a_nodes_condition_is_shown_everywhere(covey, controllers, http, condition, code):
    await add_node(controllers, "fine")
    await add_node(controllers, "n1", conditions=(Condition(type=condition, message="Act \x1b."),))

    status = await covey("status")
    assert (status.returncode, status.stdout) == (code, "No services.\nNode n1: Act \\x1b.\n")
    rows = (await covey("get", "nodes")).stdout.splitlines()
    assert [row.split()[1] for row in rows] == ["STATE", "ready", f"ready,{condition}"]
    assert f"\n  {condition}: Act \\x1b." in (await covey("describe", "node", "n1")).stdout
    scrape = (await http.get("/metrics")).text
    for name, expected in {"n1": 1, "fine": 0}.items():
        assert gauge(scrape, "covey_node_condition", node=name, condition=condition) == expected


async def test_a_lost_store_is_no_empty_cluster(covey, controllers, http):
    await knock(controllers, nodes=tuple(f"n{number}" for number in range(7)), store_lost=True)
    for arguments in (["status"], ["status", "web"], ["status", "-n", "shop"]):
        status = await covey(*arguments)
        assert status.returncode == 3
        assert status.stdout.startswith("Nodes of another store are trying to join (n0, ")
        assert "n4 and 2 more" in status.stdout
    status = await covey("status", "-o", "json")
    report = json.loads(status.stdout)
    assert (status.returncode, report["healthy"]) == (3, False)
    assert [alarm["type"] for alarm in report["alarms"]] == ["other-store"]
    assert "covey restore" in (await covey("why", "web")).stderr
    check = await covey("network", "check")
    assert check.returncode == 1 and "covey restore" in check.stderr
    scrape = (await http.get("/metrics")).text
    assert gauge(scrape, "covey_region_condition", condition="other-store") == 1


async def test_a_stray_agent_is_named_and_fails_nothing(covey, controllers):
    await knock(controllers, nodes=("old",))
    status = await covey("status")
    assert (status.returncode, "being refused (old)" in status.stdout) == (0, True)
    assert (await covey("status", "web")).returncode == 1


async def test_nodes_that_went_silent_together_put_the_link_in_doubt(covey, controllers, http):
    for name in ("n1", "n2"):
        await add_node(controllers, name, state=NodeState.DOWN, presumed_up=True)
    assert "(n1, n2), so the control plane's link" in (await covey("status")).stdout
    scrape = (await http.get("/metrics")).text
    assert gauge(scrape, "covey_region_condition", condition="all-silent") == 1


async def test_a_node_is_described_with_what_it_allows_and_lacks(covey, controllers):
    allows = ("process:b", "host-paths", "process:a", "host-paths:a")
    problems = {"docker": "It may not open /run/docker.sock."}
    await add_node(controllers, "n1", allows=allows, driver_problems=problems)
    text = (await covey("describe", "node", "n1")).stdout
    assert " host-paths, process (only for a, b)\n" in text
    assert "Missing drivers:\n  docker: It may not open /run/docker.sock." in text


async def test_nodes_are_not_listed_as_ready_without_a_word_when_nobody_hears_them(
    covey, controllers
):
    await add_node(controllers, "n1")
    assert (await covey("get", "nodes")).stderr == ""
    await controllers.bus.lease("release", "dispatcher", "test", 0, False)
    assert "the last that were reported" in (await covey("get", "nodes")).stderr
