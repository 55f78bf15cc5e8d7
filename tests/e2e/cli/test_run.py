"""`covey run`, `cancel`, `retry` and `job`, and what `apply` and `plan` do with jobs and hooks."""

import json
import select
import signal
import socket
import socketserver
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from covey.client import Client
from covey.schemas import Job, Run, RunState
from tests.support.cli.command import in_background, job, manifest
from tests.support.cluster.warm import COVEY
from tests.support.waiting import eventually

WAITS = "echo begun; exec sleep 600"


@pytest.fixture
def apply(covey, cluster):
    yield lambda *texts, flags=(): covey("apply", "-f", "-", *flags, input="\n".join(texts))
    for each in cluster.get("/v1/jobs")["items"]:
        cluster.request("DELETE", f"/v1/namespaces/default/jobs/{each['metadata']['name']}")
    cluster.delete_services()
    eventually(lambda: not runs(cluster))


def runs(cluster):
    return cluster.get("/v1/runs")["items"]


def test_a_one_off_keeps_its_streams_apart_and_exits_with_its_code(apply, covey, cluster):
    apply(manifest(task={"env": {"A": "a"}, "volumes": [{"name": "data", "path": "data"}]}))
    script = r'printf "$A$B\r\n\377no end"; echo oops >&2; exit 7'
    command = [*COVEY, "run", "web", "-e", "B=x=y", "--", "sh", "-c", script]
    done = subprocess.run(command, env=cluster.cli_env, capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (7, b"ax=y\r\n\xffno end")
    assert b"\noops\n" in done.stderr
    assert b"without the service's volumes (data)" in done.stderr

    missing = covey("run", "web", "--", "no-such-program")
    assert (missing.code, missing.out) == (3, "")
    assert "no-such-program" in missing.err
    assert covey("run", "web").code == 2
    assert 'did you mean "web"' in covey("run", "wbe", "--", "true").err
    cluster.delete_services()
    for volume in cluster.get("/v1/volumes")["items"]:
        assert covey("delete", "volume", volume["metadata"]["name"]).code == 0


def test_output_that_rotation_took_is_an_error(apply, cluster):
    # Over twice what a node keeps, since the command may take one full log before it blocks.
    apply(job("head -c 22000000 /dev/zero | tr '\\0' x", trigger="manual"))
    with in_background(cluster, "run", "seed") as running:
        # Nobody reads the pipe meanwhile, so the command falls behind.
        eventually(lambda: [run for run in runs(cluster) if run["status"]["finishedAt"]])
        _, err = running.communicate(timeout=60)
    assert running.returncode == 1
    assert "output here is incomplete" in err


def test_apply_waits_for_a_job_and_retry_runs_only_the_failed_slots(apply, covey, tmp_path):
    script = f'echo slot $COVEY_SLOT; [ $COVEY_SLOT = 1 ] || [ -e "{tmp_path}/fixed" ] || exit 9'
    failed = apply(job(script, count=2))
    assert failed.code == 3
    assert "  slot 2\n" in failed.err
    name = failed.err.split()[1].rstrip(":")
    assert f"`covey retry {name}`" in failed.err
    assert f"{name} (failed)" in covey("retry", "seed").err
    assert "there is one in namespace default" in covey("logs", name, "-n", "shop").err
    assert "use --job seed" in covey("get", "tasks", "--service", "seed").err
    assert "`covey run seed -- COMMAND`" in covey("exec", name, "--", "true").err

    (tmp_path / "fixed").touch()
    retried = covey("retry", name)
    assert retried.code == 0
    assert [line.partition(" | ")[2] for line in retried.out.splitlines()] == ["slot 2"]
    assert apply(job(script, count=2)) == (0, "job seed: unchanged\n", "")


def test_each_attempts_output_is_shown(apply, covey, tmp_path):
    apply(job(f'echo try; ! mkdir "{tmp_path}/once" 2>/dev/null', retries=1, trigger="manual"))
    result = covey("run", "seed")
    assert (result.code, result.out) == (0, "try\ntry\n")
    assert "retrying as" in result.err


def test_ctrl_c_cancels_the_run(apply, cluster):
    apply(job(WAITS, trigger="manual"))
    with in_background(cluster, "run", "seed") as running:
        assert running.stdout.readline() == "begun\n"
        running.send_signal(signal.SIGINT)
        _, err = running.communicate(timeout=60)
    assert running.returncode == 130
    assert ": cancelled" in err
    assert [run["status"]["state"] for run in runs(cluster)] == ["cancelled"]


def test_a_pending_run_says_why_and_can_be_cancelled(apply, covey, cluster):
    apply(job(trigger="manual", task={"resources": {"memory": "4000Gi"}}))
    with in_background(cluster, "run", "seed") as running:
        assert any("memory" in line for line in running.stderr)
        [pending] = runs(cluster)
        assert covey("cancel", pending["metadata"]["name"]).code == 0
        assert running.wait(60) == 3


def test_a_schedule_is_planned_paused_and_resumed(apply, covey, cluster):
    text = job(WAITS, schedule={"cron": "30 4 29 2 *", "timeZone": "Asia/Tokyo"})
    planned = covey("plan", "-f", "-", input=text)
    assert (planned.code, planned.out.count("-02-29 04:30 JST")) == (3, 3)
    assert "-02-29 04:30 JST" in apply(text).out
    assert covey("job", "pause", "seed").out == "job seed: paused\n"
    assert "paused until `covey job resume seed`" in apply(text).out
    assert "-02-29 04:30 JST" in covey("job", "resume", "seed").out

    detached = covey("run", "seed", "--detach")
    assert [run["metadata"]["name"] + "\n" for run in runs(cluster)] == [detached.out]
    overlapping = covey("run", "seed")
    assert (overlapping.code, "skipped" in overlapping.err) == (3, True)


def test_a_failing_hook_exits_3_with_its_output(apply, covey):
    hook = {"command": ["sh", "-c", "echo no such column; seq 30; exit 1"]}
    text = manifest(update={"before": hook})
    assert "its hook would run: sh -c" in covey("plan", "-f", "-", input=text).out
    result = apply(text)
    assert result.code == 3
    assert "  no such column\n" in result.err


@pytest.mark.parametrize("verb", ["apply", "plan"])
def test_an_unknown_dependency_is_refused_with_its_line(covey, tmp_path, verb):
    (tmp_path / "web.json").write_text(manifest())
    text = json.dumps(json.loads(job(dependsOn={"web": "ready", "db": "ready"})), indent=1)
    result = covey(verb, "-f", "web.json", "-f", "-", input=text)
    assert result.code == 1
    assert result.err.startswith("stdin:10: spec.dependsOn.db: ")


def test_delete_names_what_still_needs_the_deleted(apply, covey):
    later = job(name="report", trigger="manual", dependsOn={"seed": "completed"})
    apply(manifest(replicas=0), job(trigger="manual", **{"from": "web"}), later)
    assert "job seed still has `from: web`" in covey("delete", "service", "web").err
    assert "job report still has seed in" in covey("delete", "-f", "-", input=job()).err


def test_a_lost_reply_starts_no_second_run(apply, covey, cluster, monkeypatch):
    apply(job(trigger="manual"))
    api = urlsplit(cluster.url)

    def pass_on_all_but_a_posts_reply(client):
        with client, socket.create_connection((api.hostname, api.port)) as server:
            posted = False
            while ready := select.select([client, server], [], [], 30)[0]:
                data = ready[0].recv(65536)
                posted = posted or data.startswith(b"POST")
                if not data or (posted and ready[0] is server):
                    return
                (server if ready[0] is client else client).sendall(data)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            pass_on_all_but_a_posts_reply(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("COVEY_URL", f"http://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("COVEY_TOKEN", cluster.token)
        try:
            result = covey("run", "seed")
        finally:
            proxy.shutdown()
    assert (result.code, "may have started" in result.err) == (1, True)
    assert len(runs(cluster)) == 1


def test_a_run_is_followed_through_a_restart_of_the_api(start_cluster, tmp_path):
    cluster = start_cluster(nodes=1)
    script = f'echo one; until [ -e "{tmp_path}/go" ]; do sleep 0.05; done; echo two'
    cluster.covey("apply", "-f", "-", input=job(script, trigger="manual"))
    with in_background(cluster, "run", "seed") as running:
        assert running.stdout.readline() == "one\n"
        cluster.kill("api")
        (tmp_path / "go").touch()
        assert running.communicate(timeout=90)[0] == "two\n"
    assert running.returncode == 0


async def test_the_python_client_starts_cancels_and_retries_a_run(apply, cluster):
    async with Client(cluster.url, cluster.token) as client:
        await client.apply([json.loads(job("exec sleep $WAIT", trigger="manual"))])
        name = (await client.run(Job, "seed", env={"WAIT": "600"})).metadata.name
        await client.cancel_run(name)
        assert (await client.wait(Run, name)).status.state is RunState.CANCELLED
        assert (await client.retry_run(name)).spec.retry_of == name
