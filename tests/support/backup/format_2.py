"""A store of format 2, with jobs and runs. Like format 1's, its files are never made again.

For a later format, move the functions here to `format_N.py`, and run that as a module.
"""

import json
import signal
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import psutil
import redis

from tests.support.backup.format_1 import dump
from tests.support.cli.command import job
from tests.support.cluster.dev import Cluster
from tests.support.waiting import eventually

FOLDER = Path(__file__).with_name("format_2_store")
DUMP, BACKUP, FACTS = FOLDER / "keys.json", FOLDER / "backup.json", FOLDER / "facts.json"


def _fill(cluster):
    """Something of every kind, with as many optional fields in use as is easy."""
    sleep, quick = ["sleep", "600"], {"minHealthy": "0s"}
    cluster.covey("secret", "set", "password", input="hunter2")
    cluster.covey("config", "set", "motd", input="hello")
    first, second, third = sorted(node["metadata"]["name"] for node in cluster.nodes())
    cluster.covey("node", "label", first, "disk=ssd")
    cluster.request("DELETE", f"/v1/nodes/{third}")
    web = {
        "command": sleep,
        "ports": {"http": {}},
        "resources": {"cpu": 0.1, "memory": "16Mi"},
        "check": {"command": ["true"]},
        "secrets": [{"name": "password", "env": "PASSWORD"}],
        "configs": [{"name": "motd", "file": "motd"}],
        "sidecars": {"helper": {"command": sleep}},
    }
    for edition in "12":
        task = web | {"env": {"EDITION": edition}}
        cluster.apply("web", labels={"tier": "front"}, replicas=2, task=task, update=quick)
        cluster.wait_healthy("web")
    cluster.apply(
        "db",
        namespace="data",
        task={"command": sleep, "volumes": [{"name": "data", "path": "data"}]},
        disconnect={"policy": "fence", "after": "30s"},
        placement={"constraints": ["node.labels.disk == ssd"]},
        update=quick,
    )
    cluster.apply("probe", mode="global", task={"command": sleep}, update=quick)
    regions = {"regions": [{"name": name} for name in cluster.regions]}
    cluster.apply("spread", task={"command": sleep}, multiregion=regions, update=quick)
    cluster.apply("huge", task={"command": sleep, "resources": {"memory": "900Ti"}})
    restart = {"attempts": 1, "delay": "100ms"}
    cluster.apply("broken", task={"command": ["sh", "-c", "echo no >&2; exit 3"]}, restart=restart)
    cluster.wait_healthy("db", "data")
    cluster.wait_healthy("probe")
    cluster.wait_healthy("spread")
    eventually(lambda: any(task["spec"]["gaveUp"] for task in cluster.tasks("broken")))
    _fill_with_runs(cluster)
    cluster.covey("node", "cordon", second)
    token = cluster.covey("token", "create", "reader", "--role", "viewer").stdout.strip()
    return {"viewerToken": token, "joinToken": cluster.get("/v1/join-token")["token"]}


def _fill_with_runs(cluster):
    def apply(*manifests):
        cluster.covey("apply", "-f", "-", input="\n".join(manifests), check=False)

    def start(name):
        return cluster.request("POST", f"/v1/namespaces/default/jobs/{name}/runs", json={})

    schedule = {"cron": "30 2 * * *", "timeZone": "Europe/Berlin", "overlap": "queue"}
    apply(
        job("true", "seed", count=3, parallelism=2, timeout="1m", deadline="1h"),
        job("true", "everywhere", mode="global"),
        job("exit 3", "botched", retries=1),
        job("true", "report", schedule=schedule, **{"from": "web"}),
        job("true", "paused", schedule={"cron": "@daily"}),
        job("sleep 600", "long", trigger="manual"),
    )
    cluster.covey("job", "pause", "paused")
    cluster.covey("run", "report")
    cluster.covey("run", "web", "--", "true")
    [botched] = cluster.get("/v1/runs", job="botched")["items"]
    cluster.covey("retry", botched["metadata"]["name"], check=False)
    cluster.covey("cancel", start("long")["metadata"]["name"])
    start("long")
    cluster.apply(
        "app",
        task={"command": ["sleep", "600"], "init": [{"command": ["true"]}]},
        update={"minHealthy": "0s", "before": {"command": ["true"]}},
        dependsOn={"web": "ready", "seed": "completed"},
    )
    cluster.wait_healthy("app")
    eventually(lambda: cluster.get("/v1/tasks", job="long", live=True)["items"])


def _secrets_key(cluster):
    return psutil.Process(cluster.pid("api")).environ()["COVEY_SECRETS_KEY"]


def make(directory):
    with closing(Cluster(directory / "dev", regions=("east", "west"), cold=True)) as cluster:
        facts = _fill(cluster.start()) | {"secretsKey": _secrets_key(cluster)}
        # A Sweep lasts only while the reaper cannot get to it.
        cluster.kill("controllers", signal.SIGSTOP)
        with suppress(httpx2.TimeoutException):
            cluster.http.post("/v1/gc", timeout=2)
        FOLDER.mkdir()
        cluster.covey("backup", BACKUP)
        with redis.Redis.from_url(cluster.info["redis"]) as client:
            DUMP.write_text(json.dumps(dump(client), indent=1) + "\n")
        FACTS.write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    if FOLDER.exists():
        raise SystemExit(f"{FOLDER} is there, and must stay as it is")
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
