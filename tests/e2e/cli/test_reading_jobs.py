"""Jobs, runs and hooks in `status`, `why`, `get`, `describe`, `logs`, `events` and `delete`."""

import json

import pytest

from tests.support.cli.command import in_background, job, manifest
from tests.support.waiting import eventually


@pytest.fixture
def apply(covey):
    return lambda *texts, flags=(): covey("apply", "-f", "-", *flags, input="\n".join(texts))


def until_file(path):
    return f"until test -e {path}; do sleep 0.05; done"


def test_a_failed_run_is_found_from_status_and_is_gone_after_a_retry(apply, covey, tmp_path):
    script = f"echo slot $COVEY_SLOT; test $COVEY_SLOT = 1 -o -e {tmp_path}/fixed || exit 7"
    schedule = {"cron": "30 2 29 2 *", "timeZone": "Asia/Tokyo"}
    assert apply(job(script, count=2, trigger="apply", schedule=schedule)).code == 3
    [run] = covey("get", "runs", "seed", "-o", "name").out.split()

    for status in (covey("status"), covey("status", "seed")):
        assert status.code == 3
        assert status.out.splitlines()[1].split()[:4] == ["seed", "failing", "0", "failed"]
    for name in ("seed", run):
        why = covey("why", name).out
        assert why.count("exited with code 7") == 1
        assert "\n    slot 2\n" in why
        assert f"`covey retry {run}`" in why
        lines = covey("logs", name).out.splitlines()
        assert [line.split(" | ")[1] for line in lines] == ["slot 1", "slot 2"]
    assert covey("get", "runs").out.splitlines()[1].split()[2:5] == ["apply", "failed", "1/2"]
    assert "30 2 29 2 * (Asia/Tokyo)" in covey("get", "jobs").out
    assert covey("describe", "job", "seed").out.count("-02-29 02:30 JST") == 3
    assert "2: 1 succeeded, 1 failed" in covey("describe", "run", run).out
    assert "2 finished tasks of runs" in covey("get", "tasks").err
    assert len(covey("get", "tasks", "--run", run).out.splitlines()) == 3
    assert 'did you mean the job "seed"?' in covey("why", "sede").err

    (tmp_path / "fixed").touch()
    assert covey("retry", run).code == 0
    assert covey("status").code == 0
    assert covey("logs", "seed").out == "slot 2\n"
    assert "slot 1" in covey("logs", "seed", "--previous").out
    assert "unchanged" in apply(covey("get", "job", "seed", "-o", "yaml").out).out


def test_following_a_job_shows_every_slot_and_ends_with_the_run(apply, cluster, tmp_path):
    script = f"echo slot $COVEY_SLOT; {until_file(tmp_path / 'go')}"
    apply(job(script, count=2, parallelism=1), flags=["--detach"])
    with (
        in_background(cluster, "logs", "-f", "seed") as logs,
        in_background(cluster, "get", "runs", "seed", "-w") as watch,
    ):
        assert logs.stdout.readline().endswith(" | slot 1\n")
        assert watch.stdout.readline().startswith("EVENT")
        assert cluster.covey("exec", "seed", "--", "printenv", "COVEY_SLOT").stdout == "1\n"
        (tmp_path / "go").touch()
        assert logs.communicate()[0].endswith(" | slot 2\n")
        assert logs.returncode == 0
        assert any(" succeeded " in line for line in watch.stdout)


def test_a_failed_hook_explains_its_service_after_the_rollback(apply, covey):
    assert apply(manifest()).code == 0
    update = {"minHealthy": "0s", "before": {"command": ["sh", "-c", "echo no column; exit 4"]}}
    assert apply(manifest(script="exec sleep 601", update=update)).code == 3
    why = covey("why", "web").out
    assert "The hook of version 2" in why
    assert why.count("\n    no column\n") == 1
    assert "(failed)" in covey("rollout", "history", "web").out
    [hook] = covey("get", "runs", "web", "-o", "name").out.split()
    assert hook in covey("describe", "service", "web").out
    assert hook not in covey("get", "tasks", "--service", "web", "-o", "name").out

    def kinds_about_the_hook(*flags):
        events = map(json.loads, covey("events", "-o", "json", *flags).out.splitlines())
        return {event["data"]["kind"] for event in events if hook in event.get("subject", "")}

    eventually(lambda: kinds_about_the_hook("--job", "web") == {"Run", "Task"})
    assert kinds_about_the_hook("--run", hook) == {"Run", "Task"}
    assert kinds_about_the_hook("--service", "web") == {"Run"}


def test_a_dependent_says_what_it_waits_for_and_deleting_waits_for_runs(apply, covey, cluster):
    both = job("echo begun; exec sleep 600"), manifest(dependsOn={"seed": "completed"})
    apply(*both, flags=["--detach"])
    eventually(lambda: covey("logs", "seed").out == "begun\n")
    why = covey("why", "web").out
    assert "It waits for seed to complete. See `covey why seed`." in why
    assert "yet to create" not in why

    deleted = covey("delete", "-f", "-", input="\n".join(both))
    assert (deleted.code, deleted.out.splitlines()[:2]) == (
        0,
        ["web: deleted", "job seed: deleted"],
    )
    assert cluster.get("/v1/tasks?finished=false")["items"] == []
    assert covey("delete", "job", "seed").code == 1
