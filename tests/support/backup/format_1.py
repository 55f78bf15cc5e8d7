"""A store as the first release wrote it. The files are never made again: builds must open them.

Their keys and tokens belong to a cluster that lived for a minute, and protect nothing.
For a later format, copy this module and run it: `python -m tests.support.backup.format_N`.
"""

import base64
import json
import signal
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import psutil
import redis

from tests.support.cluster.dev import Cluster
from tests.support.waiting import eventually

FOLDER = Path(__file__).with_name("format_1_store")
DUMP, BACKUP, FACTS = FOLDER / "keys.json", FOLDER / "backup.json", FOLDER / "facts.json"

_LOG_ENTRIES = 10
_BINARY = "covey:private"


def dump(client):
    """Every key. The side hash's values are in base64, and the log is trimmed."""
    keys = {}
    for key in sorted(name.decode() for name in client.scan_iter()):
        match client.type(key):
            case b"hash":
                spell = base64.b64encode if key == _BINARY else bytes
                fields = sorted(client.hgetall(key).items())
                keys[key] = {name.decode(): spell(value).decode() for name, value in fields}
            case b"stream":
                entries = client.xrange(key)[-_LOG_ENTRIES:]
                keys[key] = [[id_.decode(), entry[b"entry"].decode()] for id_, entry in entries]
            case b"string" if client.ttl(key) == -1:
                keys[key] = client.get(key).decode()
    return keys


def load(client, keys):
    for key, value in keys.items():
        if isinstance(value, dict):
            read = base64.b64decode if key == _BINARY else str
            client.hset(key, mapping={name: read(text) for name, text in value.items()})
        elif isinstance(value, list):
            for id_, entry in value:
                client.xadd(key, {"entry": entry}, id=id_)
        else:
            client.set(key, value)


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
    cluster.covey("node", "cordon", second)
    token = cluster.covey("token", "create", "reader", "--role", "viewer").stdout.strip()
    return {"viewerToken": token, "joinToken": cluster.get("/v1/join-token")["token"]}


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
