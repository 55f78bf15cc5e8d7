"""From the last release without a network or jobs, as docs/operate/upgrades.md says."""

import re
import signal
import subprocess

import pytest

from tests.support.cli.command import job
from tests.support.cluster.warm import COVEY
from tests.support.network.traffic import Load, ask, reach
from tests.support.network.world import address_of, uids
from tests.support.paths import ROOT
from tests.support.waiting import eventually

RELEASE = "5d8e345"
NOT_JOINED = "Not joined"


@pytest.fixture
def release(tmp_path):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone with commit {RELEASE}: git fetch --unshallow")
    (tmp_path / "covey").mkdir()
    subprocess.run(["tar", "-xC", tmp_path / "covey"], input=archive.stdout, check=True)
    return tmp_path


def test_no_task_restarts_and_each_joins_when_it_is_replaced(new_world, release):
    world = new_world(2, release=release).start()
    near, far = world.node.values()
    assert "network" not in world.nodes()[0]["status"]  # It really is the old release.
    command = f"{world.directory}/glibc/peer serve 9000"
    specs = {
        "web": ("node-1", {"sidecars": {"log": {"image": "musl", "command": "peer serve 90"}}}),
        "db": ("node-2", {"ports": {"sql": {"container": 80}}}),
        "legacy": ("node-2", {"image": None, "command": command, "ports": {"a": {"host": 9000}}}),
    }
    old = {name: world.deploy(name, node, task=task)[0] for name, (node, task) in specs.items()}
    web, port = world.container(old["web"]), old["db"]["placement"]["ports"]["sql"]
    reach(far, far.address, 9000)

    def programs():
        return {*near.processes("peer"), *far.processes("peer")}

    reach(web, far.address, port)
    with Load(web, far.address, port) as load, Load(world.outside, far.address, 9000) as direct:
        before = programs()
        world.kill_control_plane(["controllers", "api"])
        world.release = None
        world.start_control_plane()
        for node in (near, far):
            node.release = None
            node.restart_agent(signal.SIGTERM)
        eventually(lambda: all(_on_mesh(node) for node in world.nodes()), 90)
        fresh = world.client("fresh", "node-1")
        load.await_more()
        assert before <= programs()
    assert load.errors() == direct.errors() == {}
    for name, task in old.items():
        assert uids(world.wait_healthy(name)) == uids(world.tasks(name)) == uids([task])
        assert NOT_JOINED in world.covey("describe", "service", name).stdout
    assert NOT_JOINED not in world.covey("describe", "service", "fresh").stdout
    assert ask(fresh, far.address, port).server == world.container(old["db"]).hostname
    eventually(lambda: world.covey("status", check=False).returncode == 0)
    a_job_runs_and_the_old_release_keeps_away(world, release)
    assert before <= programs()

    for name, (node, task) in specs.items():
        world.deploy(name, node, task=task | {"env": {"AGAIN": "1"}}, wait=False)
    for name in specs:
        world.wait_healthy(name)
        assert NOT_JOINED not in world.covey("describe", "service", name).stdout
    [task] = world.running("web")
    assert reach(world.container(task), "db")[:2] == ("db-1", address_of(task))
    reach(world.container(task, "log"), "legacy", 9000)


def a_job_runs_and_the_old_release_keeps_away(world, release):
    """Its orchestrators would remove the job's task."""
    world.covey("apply", "-f", "-", input=job("true", mode="global"))
    backup = world.control.directory / "new.backup"
    world.covey("backup", backup)
    settings = world.control.directory / "etc/controllers/covey.env"
    old = ("env", f"PYTHONPATH={release}", f"COVEY_ENV_FILE={settings}", *COVEY)
    for command in (("controller", "replicated-orchestrator"), ("restore", backup)):
        refused = world.control.attempt(*old, *command)
        assert refused.returncode == 1
        assert re.search("format 2.*upgrade Covey", refused.stderr), refused.stderr


def _on_mesh(node):
    return (node["status"].get("network") or {}).get("subnet")
