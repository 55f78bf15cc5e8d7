"""Which regions roll, and when."""

import os
import signal
from datetime import datetime, timedelta

import psutil
import pytest

from tests.support.cluster.multiregion import REGIONS, ended
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("federation")


@pytest.mark.parametrize(
    ("window", "mode", "via"),
    [
        (None, "replicated", "east"),
        (1, "replicated", "south"),
        (2, "replicated", "west"),
        (2, "global", "east"),
    ],
)
def test_the_first_regions_run_from_the_start_and_the_others_wait_their_turn(
    web, window, mode, via
):
    limit = {"maxParallel": window} if window else {}
    command = web.start_apply("v1", via=via, spec={"mode": mode}, **limit)
    first_seen = [eventually(lambda region=region: web.state(region)) for region in REGIONS]
    width = window or len(REGIONS)
    assert first_seen == ["running"] * width + ["pending"] * (len(REGIONS) - width)

    for done, finishing in enumerate(REGIONS):
        running, pending = REGIONS[done : done + width], REGIONS[done + width :]
        web.wait_for(*["blocked"] * done, *["running"] * len(running), *["pending"] * len(pending))
        for region in running:
            eventually(lambda region=region: web.running(region))
        for region in pending:
            assert (web.stored(region), web.tasks(region)) == (None, [])
        web.let_pass("v1", finishing)

    ended(command, code=0)
    web.wait_for("successful", "successful", "successful")


def test_a_region_has_its_own_replicas_and_env_and_applying_again_changes_nothing(web):
    east = {"name": "east", "replicas": 2, "env": {"DB": "east-db"}}
    options = {"regions": [east, "west", {"name": "south", "replicas": 0}], "maxParallel": 2}
    web.establish("v1", **options)
    web.wait_on("v1", "v1", "v1")

    def databases(region):
        pids = [task["status"]["pid"] for task in web.running(region)]
        return [psutil.Process(pid).environ().get("DB") for pid in pids]

    assert [databases(region) for region in REGIONS] == [["east-db"] * 2, [None], []]

    def everything():
        return [
            (
                web.stored(region)["metadata"]["generation"],
                {each["metadata"]["uid"] for each in web.deployments(region) + web.tasks(region)},
            )
            for region in REGIONS
        ]

    before = everything()
    for via in ("east", "west"):
        applied = web.cluster.covey("apply", "-f", web.file("v1", **options), "--region", via)
        assert "unchanged" in applied.stdout
    assert everything() == before


def test_a_pending_region_heals_at_the_old_version_and_a_resume_does_not_start_it(web):
    web.establish("v1")
    web.store("v2", maxParallel=1, spec={"replicas": 2})
    web.wait_for("running", "pending", "pending")

    web.rollout("pause", "--only-region", "west")
    eventually(lambda: web.deployment("west")["spec"]["paused"])
    assert not web.deployment("east")["spec"]["paused"]
    web.rollout("resume", "--only-region", "west", "--detach")
    eventually(lambda: not web.deployment("west")["spec"]["paused"])

    [crashed] = web.running("west")
    os.kill(crashed["status"]["pid"], signal.SIGKILL)
    [replacement] = eventually(
        lambda: [
            t for t in web.running("west") if t["metadata"]["uid"] != crashed["metadata"]["uid"]
        ]
    )
    assert replacement["spec"]["version"] == crashed["spec"]["version"]
    assert web.stored("west")["spec"]["replicas"] == 1
    assert web.states() == ("running", "pending", "pending")

    web.let_pass("v2")
    web.wait_for("successful", "successful", "successful")
    assert [len(web.running(region)) for region in REGIONS] == [2, 2, 2]


def test_the_next_region_starts_only_once_the_one_before_has_baked(web):
    web.establish("v1", maxParallel=2, bake="2s")
    ready = [web.running(region)[0]["status"]["readyAt"] for region in ("east", "west")]
    started = datetime.fromisoformat(web.deployment("south")["status"]["startedAt"])
    assert started - min(map(datetime.fromisoformat, ready)) >= timedelta(seconds=2)


def test_manifests_applied_in_two_regions_at_once_end_on_one_spec(web):
    web.establish("v1")
    commands = {
        "left": web.start_apply("left", via="east", maxParallel=1),
        "right": web.start_apply("right", via="south", maxParallel=2),
    }
    # Neither version can become ready yet, so the command that ends has lost.
    [loser] = eventually(lambda: [v for v, c in commands.items() if c.poll() is not None], 90)
    assert "superseded" in ended(commands.pop(loser), code=3)

    [(winner, command)] = commands.items()
    web.let_pass(winner)
    ended(command, code=0)
    web.wait_on(winner, winner, winner)
