"""`update.before`, and runs that take their task from a service."""

import pytest

from covey.controllers.domain.jobs import edits
from covey.schemas import Task
from covey.schemas.errors import NotAllowed
from tests.support.controllers.jobs import finish, job, runs_of, working
from tests.support.controllers.regions import Regions

HOOK = {"command": ["migrate"]}


def release(world, command="one", hook=HOOK, **spec):
    spec["update"] = spec.get("update", {}) | {"before": hook}
    world.apply(command=command, **spec)


@pytest.fixture
def deployed(world):
    release(world, replicas=2)
    world.finish("web")
    world.wait("1m")
    assert world.deployment().status.state == "successful"
    return world


def uids(world):
    return [task.metadata.uid for task in world.wanted()]


def test_the_first_deployment_has_no_task_until_its_hook_has_succeeded(world):
    release(world, update={"deadline": "10s"})
    world.wait("5m")
    assert (world.tasks(), world.status().health) == ([], "progressing")
    assert "-before, is running" in world.status().reason
    world.finish("web")
    assert len(world.live()) == 1


def test_a_first_hook_that_fails_leaves_the_service_down_until_the_next_apply(world):
    release(world)
    world.finish("web", 1)
    world.scale(3)
    with pytest.raises(NotAllowed, match="apply its manifest again"):
        world.rollout("restart")
    assert (world.tasks(), world.status().health) == ([], "down")
    release(world)
    assert (world.tasks(), world.states("web")) == ([], ["failed", "running"])


@pytest.mark.parametrize("on_failure", ["rollback", "halt"])
def test_a_failed_hook_touches_no_task(deployed, on_failure):
    before = uids(deployed)
    release(deployed, "two", replicas=2, update={"onFailure": on_failure, "canaries": 1})
    (hook,) = deployed.working("web")
    deployed.finish("web", 1)
    deployed.wait("1m")
    status = deployed.deployment(version=2).status
    assert (status.state, status.failed_task) == ("failed", hook.metadata.name)
    assert (uids(deployed), len(deployed.runs("web"))) == (before, 2)
    deployed.crash(1)
    deployed.wait("1m")
    assert deployed.template(deployed.task(1)).command == ("one",)


def test_slots_heal_and_are_added_at_the_last_good_version_meanwhile(deployed):
    release(deployed, "two", replicas=3)
    deployed.crash(1)
    deployed.wait("10s")
    assert deployed.versions() == [1, 1, 1]
    deployed.finish("web")
    deployed.wait("1m")
    assert deployed.versions() == [2, 2, 2]


def test_it_runs_only_for_an_apply_that_replaces_tasks_or_changes_it(deployed):
    deployed.scale(3)
    deployed.rollout("restart")
    deployed.wait("1m")
    release(deployed, replicas=3, restart={"delay": "2s"})
    deployed.wait("1m")
    assert len(deployed.runs("web")) == 1
    for command, hook in (("one", {"command": ["other"]}), ("two", HOOK), ("crash", HOOK)):
        release(deployed, command, hook)
        deployed.finish("web")
        deployed.wait("1m")
    assert deployed.deployment().spec.automatic
    deployed.rollout("undo", to=1)
    deployed.wait("1m")
    assert (len(deployed.runs("web")), deployed.status().health) == (4, "healthy")


def test_a_newer_apply_waits_for_it_and_an_abort_does_not_cut_it_short(deployed):
    release(deployed, "two")
    deployed.rollout("abort")
    release(deployed, "three")
    assert deployed.states("web") == ["succeeded", "running"]
    assert "waits for an earlier hook" in deployed.deployment().status.reason
    deployed.finish("web")
    assert deployed.states("web") == ["succeeded", "succeeded", "running"]
    assert set(deployed.versions()) <= {1, 3}


def test_one_that_fits_nowhere_gives_way_to_a_newer_apply(deployed):
    release(deployed, "two", HOOK | {"resources": {"cpu": 99}})
    assert "99" in deployed.deployment().status.reason
    release(deployed, "two")
    assert deployed.states("web") == ["succeeded", "cancelled", "running"]


def test_one_whose_node_dies_fails_the_deployment_and_is_not_run_again(deployed):
    release(deployed, "two")
    deployed.cut_off(deployed.working("web")[0].node)
    deployed.wait("21m")
    assert deployed.states("web") == ["succeeded", "unknown"]
    assert "may or may not have run" in deployed.deployment(version=2).status.reason


def test_tasks_run_the_build_that_the_hook_ran(world):
    world.add_node("docker", drivers=("docker",))
    world.fleet.tags["app"] = "app@sha256:1"
    release(world, task={"image": "app"})
    world.fleet.tags["app"] = "app@sha256:2"
    world.finish("web")
    assert world.task(1).status.images == {"app": "app@sha256:1"}


def test_a_run_from_a_service_has_its_last_good_task_less_what_serves(world):
    task = {
        "env": {"A": "1", "B": "2", "PORT": "{{.Ports.http}}"},
        "ports": {"http": {"host": 80}},
        "check": {"tcp": True, "port": "http"},
        "volumes": [{"name": "data", "path": "data"}],
        "init": [{"command": ["chown", "app", "data/x"]}, {"command": ["await", "database"]}],
    }
    world.deploy(task=task, placement={"constraints": ["node.name == node-2"]})
    world.apply(command="unready", task=task | {"env": {"A": "bad"}})
    world.apply_job(**{"from": "web", "task": {"command": ["report"], "env": {"B": "own"}}})
    world.start("web", command=("look",), env={"B": "own"})
    for each in (*world.working(), *world.working("web")):
        template = world.template(each)
        assert template.env == {"A": "1", "B": "own", "PORT": "0"}
        assert (each.node, template.ports, template.check) == ("node-2", {}, None)
        assert template.volumes == ()
        assert [step.command[0] for step in template.init] == ["await"]
    assert sum(bool(task.spec.attempt) for task in world.view.all(Task).values()) == 2


def hook_everywhere(regions, where, **rules):
    regions.apply(spec={"update": {"before": HOOK | {"regions": where}}}, **rules)
    regions.run("30s")
    return [len(working(world, "web")) for world in regions.values()]


def test_each_region_runs_its_own():
    assert hook_everywhere(Regions(), "each") == [1, 1, 1]


@pytest.mark.parametrize(("code", "state"), [(0, "successful"), (1, "failed")])
def test_with_first_the_others_stay_pending_until_it_has_succeeded(code, state):
    regions = Regions()
    assert hook_everywhere(regions, "first", origin="south", onFailure="fail-local") == [1, 0, 0]
    assert regions.states() == ["running", "pending", "pending"]
    finish(regions["east"], "web", code)
    regions.run("30s")
    assert regions.states() == [state] * 3
    assert [len(runs_of(world, "web")) for world in regions.values()] == [1, 0, 0]
    assert [len(world.live()) for world in regions.values()] == [1 - code] * 3


def test_no_region_takes_over_a_hook_that_a_skipped_one_may_be_running():
    regions = Regions()
    hook_everywhere(regions, "first")
    regions.cut.add("east")
    regions.ask("skip", "west", only="east")
    regions.run("9s")
    assert regions.states(["west", "south"]) == ["failed", "failed"]
    assert hook_everywhere(regions, "first", origin="west", skip=["east"])[1:] == [1, 0]


def test_a_rollout_fails_in_a_region_that_has_a_job_of_its_name():
    regions = Regions()
    west = regions["west"]
    west.request(lambda d: edits.apply(west.view, job("web", trigger="manual"), d, west.moment))
    regions.apply()
    regions.run("30s")
    assert regions.deployment("west").status.reason.startswith("There is a job called web")


def test_an_undo_does_not_start_a_version_whose_hook_failed(deployed):
    release(deployed, "two")
    deployed.finish("web", 1)
    with pytest.raises(NotAllowed, match="hook of version 2 of web has not succeeded"):
        deployed.rollout("undo", to=2)


def test_a_hook_may_have_the_longest_timeout(world):
    release(world, hook=HOOK | {"timeout": "3650d"})
    assert world.states("web") == ["running"]


def test_a_hook_gets_a_number_for_a_ports_template(world):
    release(world, hook={"command": ["migrate", "{{.Ports.http}}"]}, task={"ports": {"http": {}}})
    assert world.template(world.working("web")[0]).command == ("migrate", "0")


def test_a_job_with_a_sidecar_of_its_own_still_has_the_services_build(world):
    world.add_node("docker", drivers=("docker",))
    world.fleet.tags["app"] = "app@sha256:1"
    world.deploy(task={"image": "app"})
    world.fleet.tags["app"] = "app@sha256:2"
    world.apply_job(**{"from": "web", "task": {"sidecars": {"proxy": {"image": "proxy"}}}})
    assert world.working()[0].status.images == {"app": "app@sha256:1"}
