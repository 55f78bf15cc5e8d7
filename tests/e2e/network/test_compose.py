"""The agent of docker-compose.yml on the mesh, beside one that is installed on its machine."""

import json
import subprocess

import pytest

from tests.support.docker.compose import find_compose
from tests.support.network.machine import OUTSIDE
from tests.support.network.world import OUTSIDE_NAME, uids
from tests.support.paths import ROOT
from tests.support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(600)]


def compose_on(node, image):
    """Runs Compose there. Its agent joins the world's control plane, not the stack's own."""
    site = node.settings["env_file"].parent
    agent = {"environment": {"COVEY_ENV_FILE": f"{site}/covey.env"}, "volumes": [f"{site}:{site}"]}
    (override := node.directory / "override.json").write_text(
        json.dumps({"services": {"agent": agent}})
    )
    (variables := node.directory / "compose.env").write_text(
        f"COVEY_IMAGE={image}\nCOVEY_AGENT_DIR={node.agent_dir}\n"
    )
    files = "--file", ROOT / "docker-compose.yml", "--file", override, "--env-file", variables
    return lambda *arguments: node.run(*find_compose(), *files, *arguments, timeout=200)


def answer(client, name):
    return client.attempt("peer", "ask", name, 80).stdout.partition(" ")[0]


def test_its_names_and_traffic_outlive_the_stack(new_world, images):
    find_compose()
    world = new_world(2, controllers={"node_timeout": "10m"})
    world.boot()
    plain, boxed = world.node.values()
    with subprocess.Popen(["docker", "save", images.covey], stdout=subprocess.PIPE) as saved:
        assert not boxed.popen("docker", "load", "--quiet", stdin=saved.stdout).wait()
    compose = compose_on(boxed, images.covey)
    up = "up", "--detach", "--no-build", "--no-deps", "agent", "keeper"
    plain.start_agent()
    compose(*up)
    try:
        world.await_nodes()
        world.deploy("db", plain.name)
        [task] = world.deploy("web", boxed.name, task={"user": "1000"})
        assert task["status"]["network"]["backend"] == "mesh"
        web, other = world.container(task), world.client("other", plain.name)
        eventually(lambda: answer(web, "db") == "db-1" and answer(other, "web") == "web-1", 60)
        world.covey("network", "check")
    finally:
        print(compose("logs", "--tail=30"))

    # It reads the node's own file, and not its container's copy.
    (boxed.directory / "resolv.conf").write_text(f"nameserver {OUTSIDE}\nsearch example\n")
    eventually(lambda: OUTSIDE in web.attempt("peer", "resolve", "outside").stdout)

    def dnsmasq():
        return boxed.attempt("pgrep", "--oldest", "--exact", "dnsmasq").stdout.strip()

    first = dnsmasq()
    compose("down")
    assert (answer(web, "db"), answer(other, "web"), dnsmasq()) == ("db-1", "web-1", first)
    assert OUTSIDE in web.run("peer", "resolve", OUTSIDE_NAME)
    boxed.run("kill", "-KILL", first)
    eventually(lambda: dnsmasq() not in ("", first) and answer(web, "db") == "db-1")

    compose(*up)
    world.deploy("late", plain.name)
    eventually(lambda: answer(web, "late") == "late-1", 60)
    assert uids(world.wait_healthy("web")) == uids([task])

    compose("stop", "agent")
    compose("run", "--rm", "--no-deps", "-T", "agent", "agent", "--leave")
    compose("down")
    eventually(lambda: not boxed.containers())
    assert "covey" not in boxed.sh("ip link; nft list tables")
