"""`covey rollout`, and what `apply` says and exits with in each way that a deployment can go."""

import json
import math

from covey.cli.wait.deployment import Deploying, check_deployed
from covey.schemas import Deployment, Service
from covey.schemas.base import from_json
from tests.support.cli.command import in_background, manifest
from tests.support.cluster.workloads import QUICK
from tests.support.waiting import eventually

CANARY = QUICK | {"canaries": 1}


def release(name, task=None, **spec):
    return manifest(task={"env": {"RELEASE": name}} | (task or {}), **spec)


def gated(name, gate, **spec):
    """A release whose tasks are ready only once the file `gate` exists."""
    check = {"command": ["test", "-e", str(gate)], "interval": "100ms", "timeout": "1m"}
    return release(name, {"check": check | {"startPeriod": "10m"}}, **spec)


def apply(covey, text, *flags):
    return covey("apply", "-f", "-", *flags, input=text)


def applying(cluster, directory, text):
    (path := directory / "web.json").write_text(text)
    return in_background(cluster, "apply", "-f", path)


def reads(process, words):
    return any(words in line for line in process.stdout)


def released(cluster):
    return cluster.service("web")["spec"]["task"]["env"]["RELEASE"]


def pids(cluster):
    return {task["status"]["pid"] for task in cluster.running("web")}


def test_healthy_canaries_exit_0_and_promote_waits_for_the_rest(covey, cluster):
    assert apply(covey, release("a", replicas=2), "-n", "shop").code == 0
    result = apply(covey, release("b", replicas=2, update=CANARY), "-n", "shop")
    assert result.code == 0
    assert "`covey rollout promote web -n shop`" in result.out.splitlines()[-1]
    assert "1,awaiting-promotion" in covey("get", "deployments", "-n", "shop").out
    status = covey("rollout", "status", "web", "-n", "shop", "-o", "json")
    assert status.code == 0
    assert json.loads(status.out)["status"]["regions"] == [{"name": "local", "state": "running"}]

    promoted = covey("rollout", "promote", "web", "-n", "shop")
    assert promoted.code == 0
    assert "shop/web: version 2 is deployed" in promoted.out
    assert [task["spec"]["version"] for task in cluster.running("web", "shop")] == [2, 2]
    again = covey("rollout", "promote", "web", "-n", "shop")
    assert again.code == 1
    assert "nothing to promote" in again.err


def test_a_rollback_exits_3_from_apply_and_from_status(covey, cluster):
    assert apply(covey, release("a")).code == 0
    broken = release("b", script="echo no licence >&2; exit 7", update={"minHealthy": "1m"})
    for result in (apply(covey, broken), covey("rollout", "status", "web")):
        assert result.code == 3
        assert "code 7" in result.err
        assert "\n  no licence\n" in result.err
        assert "web: rolled back: version 3 has the spec of version 1; healthy" in result.err
    detached = covey("rollout", "status", "web", "--detach", "-o", "json")
    failed = json.loads(detached.out)
    assert (detached.code, failed["status"]["state"]) == (3, "failed")
    rollback = failed["status"]["rolledBackBy"]
    assert rollback in covey("describe", "deployment", failed["metadata"]["name"]).out
    assert "Rollback to:" in covey("describe", "deployment", rollback).out
    assert apply(covey, release("a")).code == 0


def test_a_missed_deadline_shows_the_stderr_of_the_task_that_was_not_ready(
    covey, cluster, tmp_path
):
    script = "echo serving; echo no database >&2; exec sleep 600"
    stuck = gated("a", tmp_path / "never", script=script, update=QUICK | {"deadline": "1h"})
    assert apply(covey, stuck, "--detach").code == 0
    eventually(lambda: "no database" in covey("logs", "web").out)
    result = apply(covey, stuck.replace('"1h"', '"1s"'))
    assert result.code == 3
    assert "no progress for 1s" in result.err
    assert result.err.endswith(":\n  no database\n")


def test_a_pause_keeps_apply_waiting_until_it_is_resumed(covey, cluster, tmp_path):
    assert apply(covey, release("a", replicas=2)).code == 0
    with applying(cluster, tmp_path, gated("b", tmp_path / "gate", replicas=2)) as process:
        assert reads(process, "deploying version 2")
        assert covey("rollout", "pause", "web").code == 0
        assert reads(process, "`covey rollout resume web`")
        assert "running,paused" in covey("get", "deployments").out
        assert covey("rollout", "status", "web", "--timeout", "100ms").code == 3
        detached = covey("rollout", "status", "web", "--detach")
        assert detached.code == 0
        assert "paused" in detached.out

        service = from_json(Service, json.dumps(cluster.service("web")))
        paused = from_json(Deployment, covey("rollout", "status", "web", "-d", "-o", "json").out)
        assert check_deployed(str, Deploying(paused, service)).limit == math.inf

        (tmp_path / "gate").touch()
        assert covey("rollout", "resume", "web").code == 0
        assert reads(process, "version 2 is deployed")
        assert process.wait(60) == 0


def test_abort_exits_0_once_rolled_back_and_the_apply_exits_3(covey, cluster, tmp_path):
    assert apply(covey, release("a")).code == 0
    with applying(cluster, tmp_path, gated("b", tmp_path / "never")) as process:
        assert reads(process, "deploying version 2")
        aborted = covey("rollout", "abort", "web")
        assert aborted.code == 0
        assert "rolled back: version 3 has the spec of version 1; healthy" in aborted.out
        assert "It was aborted" in process.communicate()[1]
        assert process.returncode == 3
    assert covey("rollout", "status", "web").code == 3


def test_a_superseded_apply_exits_3_and_an_abort_may_have_nowhere_to_return(
    covey, cluster, tmp_path
):
    with applying(cluster, tmp_path, gated("a", tmp_path / "never")) as process:
        assert reads(process, "deploying version 1")
        assert apply(covey, gated("b", tmp_path / "never"), "--detach").code == 0
        assert "superseded by version 2" in process.communicate()[1]
        assert process.returncode == 3
    aborted = covey("rollout", "abort", "web")
    assert aborted.code == 0
    assert "no version has succeeded" in aborted.out


def test_undo_and_restart_make_versions_that_history_explains(covey, cluster):
    for name in "ab":
        assert apply(covey, release(name)).code == 0
    assert covey("rollout", "undo", "web").code == 0
    assert released(cluster) == "a"
    assert covey("rollout", "status", "web").code == 0  # This rollback was asked for.
    before = pids(cluster)
    assert covey("rollout", "restart", "web").code == 0
    assert len(pids(cluster) - before) == 1
    assert covey("rollout", "undo", "web", "--to", 9).code == 1
    assert covey("rollout", "undo", "web", "--to", "1.5").code == 2
    assert covey("rollout", "undo", "web", "--to", 2).code == 0
    assert released(cluster) == "b"

    rows = [line.split(None, 4) for line in covey("rollout", "history", "web").out.splitlines()]
    assert [(row[0], *row[3:]) for row in rows[1:]] == [
        ("1", "successful", "created"),
        ("2", "successful", "task.env.RELEASE: a -> b"),
        ("3", "successful", "rollback to 1; task.env.RELEASE: b -> a"),
        ("4", "successful", "restart"),
        ("5", "successful", "rollback to 2; task.env.RELEASE: a -> b"),
    ]
    second = json.loads(covey("rollout", "history", "web", "-o", "json").out)["items"][1]
    change = {"path": "spec.task.env.RELEASE", "old": "a", "new": "b", "effect": "replace"}
    assert second["changes"] == [change]


def test_history_shows_where_long_values_differ(covey):
    for tag in ("1.4", "1.5"):
        assert apply(covey, release(f"{'x' * 50}/web:{tag}", replicas=0)).code == 0
    assert covey("rollout", "history", "web").out.endswith("web:1.4 -> ...xxxxx/web:1.5\n")


def test_apply_says_that_it_waits_for_min_healthy(cluster, tmp_path):
    with applying(cluster, tmp_path, manifest(update={"minHealthy": "5m"})) as process:
        line = next(line for line in process.stdout if "1/1 ready" in line)
    assert "stay ready for 5m" in line
    assert "healthy," not in line


def test_if_generation_refuses_when_someone_else_got_there_first(covey, cluster):
    a, b = release("a", replicas=0), release("b", replicas=0)
    assert apply(covey, a, "--if-generation", 1).code == 1
    assert apply(covey, a, "--if-generation", 0).code == 0
    for stale in (0, 2):
        refused = apply(covey, b, "--if-generation", stale)
        assert refused.code == 1
        assert "web is at generation 1" in refused.err
    assert released(cluster) == "a"
    assert apply(covey, f"{b}\n{manifest('other')}", "--if-generation", 1).code == 2
    assert apply(covey, b, "--if-generation", 1).code == 0


def test_an_endpoint_added_in_place_is_listed_and_in_the_timeline(covey, cluster):
    task = {"ports": {"http": {}}}
    assert apply(covey, manifest(task=task)).code == 0
    assert covey("get", "endpoints", "front").code == 1
    endpoints = {"front": {"port": "http", "tags": ["public"]}}
    assert apply(covey, manifest(task=task, endpoints=endpoints)).code == 0
    [running] = cluster.running("web")
    address = f"127.0.0.1:{running['placement']['ports']['http']}"
    listed = covey("get", "endpoints", "--service", "web").out
    assert listed.splitlines()[1].split() == ["front", "web", address, "public"]
    served = cluster.get("/v1/endpoints")
    assert json.loads(covey("get", "endpoints", "-o", "json").out) == served
    assert [json.loads(covey("get", "endpoints", "front", "-o", "json").out)] == served["items"]
    described = covey("describe", "task", running["metadata"]["name"]).out
    assert "updated in place to version 2" in described
