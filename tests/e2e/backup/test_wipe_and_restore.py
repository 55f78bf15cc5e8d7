"""Redis is wiped under a running cluster, and a backup is restored. No process is restarted."""

import json
import shutil
import stat

import psutil
import pytest
import redis

from tests.support.backup.store import restore
from tests.support.cluster.workloads import QUICK, SLEEP, on, processes, shell
from tests.support.waiting import eventually

FOREVER = "exec sleep 600"


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not shutil.which("flock"), reason="it needs flock")
def test_a_wipe_stops_no_task_and_a_restore_adopts_them(start_cluster, tmp_path):
    cluster, file = start_cluster(nodes=2, node_timeout="20s"), tmp_path / "covey.backup"
    started, done, overlaps = (tmp_path / name for name in ("started", "done", "overlaps"))
    note = f'echo "$COVEY_SERVICE $COVEY_EPOCH" >> {started}'
    secret = [{"name": "password", "env": "PASSWORD"}]
    cluster.request("PUT", "/v1/namespaces/default/secrets/password", json={"base64": "c2VzYW1l"})
    web = shell(f'[ "$PASSWORD" = sesame ] && {FOREVER}', secrets=secret)
    cluster.apply("web", replicas=2, task=web, update=QUICK)
    job = shell(f"{note}; until [ -e {done} ]; do sleep 0.1; done")
    cluster.apply("job", task=job, restart={"when": "never"}, update=QUICK)
    late = {"task": shell(f"{note}; {FOREVER}"), "update": QUICK}
    cluster.apply("late", placement={"constraints": ["node.labels.open == yes"]}, **late)
    lock = f"flock -n 9 || echo overlap >> {overlaps}; {note}; {FOREVER}"
    fence = {"policy": "fence", "after": "3s"}
    fenced = shell(f"exec 9> {tmp_path}/lock; {lock}", stop={"grace": "1s"})
    cluster.apply("one", task=fenced, disconnect=fence, update=QUICK)
    known = processes(cluster.wait_healthy("web"))
    cluster.wait_healthy("job")
    cluster.wait_healthy("one")
    [pending] = eventually(lambda: cluster.tasks("late"))

    assert "4 services" in cluster.covey("backup", file).stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    # Life goes on: a task ends, the pending one runs, and a service is added.
    done.touch()
    eventually(lambda: cluster.tasks("job")[0]["status"]["state"] == "completed")
    cluster.request("PATCH", "/v1/nodes/node-1/labels", json={"labels": {"open": "yes"}})
    cluster.apply("new", task=SLEEP, update=QUICK, placement=on("node-2"))
    unknown = processes([*cluster.wait_healthy("late"), *cluster.wait_healthy("new")])
    eventually(lambda: f"late {pending['spec']['epoch']}" in lines(started))
    pids = {name: cluster.pid(name) for name in ("controllers", "api", "agent/node-1")}
    url = cluster.info["redis"]
    refused = restore(url, file)
    assert refused.returncode == 1
    assert "the store has 5 services" in refused.stderr

    with redis.Redis.from_url(url) as client:
        client.flushall()
    for node in ("node-1", "node-2"):
        eventually(lambda node=node: "running tasks are kept" in cluster.log(f"agent/{node}"), 90)
    assert cluster.get("/v1/services")["items"] == []
    assert all(map(is_running, (known | unknown).values()))

    restored = restore(url, "-", input=file.read_text())
    assert restored.returncode == 0, restored.stderr
    assert "The join token is replaced" in restored.stderr
    eventually(lambda: not any(map(is_running, unknown.values())), 90)
    eventually(lambda: cluster.tasks("job")[0]["status"]["state"] == "completed", 90)

    # The store works as before: claims, secrets, new tasks.
    cluster.request("PATCH", "/v1/nodes/node-2/labels", json={"labels": {"open": "yes"}})
    cluster.apply("web", replicas=3, task=web, update=QUICK)
    assert known.items() < processes(cluster.wait_healthy("web")).items()
    assert all(map(is_running, known.values()))
    [again] = cluster.wait_healthy("late")
    assert again["spec"]["epoch"] > pending["spec"]["epoch"]
    cluster.wait_healthy("one")
    assert len(lines(started)) == len(set(lines(started)))
    assert sum(line.startswith("job ") for line in lines(started)) == 1
    assert not lines(overlaps)
    assert pids == {name: cluster.pid(name) for name in pids}

    def announced():
        text = cluster.covey("events", "--tail", "1000", "--kind", "secrets", "-o", "json").stdout
        *_, reset, secret = [{}, {}, *map(json.loads, text.splitlines())]
        types = reset.get("type"), secret.get("type")
        return types == ("covey.feed.reset", "covey.secret.created")

    eventually(announced, 60)
