"""From `covey secret set` to a real task and back, with the value showing nowhere else."""

import base64
import json
import secrets

import redis

from tests.support.cli.command import manifest
from tests.support.waiting import eventually

# It is ready only with a password that starts well, and copies what it was given to $OUT.
SCRIPT = """case $PASSWORD in good*) ;; *) exit 1;; esac
printf %s "$PASSWORD" | cat - "$COVEY_TASK_DIR/app.bin" > "$OUT"
touch "$COVEY_TASK_DIR/ok"; exec sleep 600"""
BINARY = b"\x00\xff\n"


def everything_in_redis(cluster):
    with redis.Redis.from_url(cluster.info["redis"]) as store:
        read = {b"hash": store.hgetall, b"string": store.get, b"stream": store.xrange}
        kinds = {key: store.type(key) for key in store.scan_iter()}
        return repr([read[kind](key) for key, kind in kinds.items() if kind != b"none"])


def test_a_secret_reaches_its_task_rolls_it_rolls_back_and_shows_nowhere(covey, cluster, tmp_path):
    first, second, bad = (f"{start}-{secrets.token_hex(8)}" for start in ("good", "good", "bad"))
    out, said = tmp_path / "out", []
    task = {
        "env": {"OUT": str(out)},
        "secrets": [{"name": "login", "env": "PASSWORD"}],
        "configs": [{"name": "blob", "file": "app.bin"}],
        "check": {
            "command": ["sh", "-c", 'test -e "$COVEY_TASK_DIR/ok"'],
            "interval": "200ms",
            "timeout": "20s",
        },
    }
    web = manifest(script=SCRIPT, task=task)

    def run(*arguments, code=0, input=""):
        result = covey(*arguments, input=input)
        assert result.code == code, result
        said.append(result.out + result.err)
        return said[-1]

    def task_has(value):
        eventually(lambda: out.exists() and out.read_bytes() == value.encode() + BINARY)

    assert "secret login, config blob" in run("apply", "-f", "-", input=web, code=1)
    (tmp_path / "app.bin").write_bytes(BINARY)
    run("config", "set", "blob", "--from-file", "app.bin")
    assert run("secret", "set", "login", input=first) == "secret login: created\n"
    run("apply", "-f", "-", input=web)
    task_has(first)
    assert run("secret", "set", "login", input=first) == "secret login: unchanged\n"
    assert "web: deploying version 2" in run("secret", "set", "login", input=second)
    task_has(second)

    out.unlink()
    run("secret", "set", "login", input=bad, code=3)
    task_has(second)
    assert "rolled back to an earlier value" in run("describe", "secret", "login")
    assert "secret login" in run("status", code=3)
    assert "web: deploying version 5" in run("secret", "set", "login", input=bad, code=3)
    for blank in ("", "\n"):
        assert "--allow-empty" in run("secret", "set", "login", input=blank, code=1)
    run("rollout", "undo", "web")
    task_has(first)

    assert "in use by web" in run("delete", "secret", "login", code=1)
    [running] = cluster.running("web")
    assert "login ($PASSWORD)" in run("describe", "task", running["metadata"]["name"])
    assert "SECRETS" in run("get", "services", "-o", "wide")
    assert "secret/login" in run("rollout", "history", "web")
    run("describe", "service", "web"), run("why", "web"), run("get", "secrets", "-o", "wide")
    for kind in ("secrets", "services", "tasks", "deployments"):
        assert json.loads(run("get", kind, "-o", "json"))["items"]

    logs = [path.read_text() for path in (cluster.directory / "logs").rglob("*.log")]
    everywhere = "\n".join([everything_in_redis(cluster), *logs, *said])
    assert logs
    assert "secret/login" in everything_in_redis(cluster)
    key = next(cluster.directory.rglob("secrets.key")).read_text().strip()
    for value in (first, second, bad, key):
        for form in (value, base64.b64encode(value.encode()).decode()[:20], value.encode().hex()):
            assert form not in everywhere

    run("delete", "service", "web")
    assert run("delete", "secret", "login") == "secret login: deleted\n"
    run("config", "set", "blob", input="text\n")
    assert run("config", "get", "blob") == "text\n"
    assert "--allow-empty" in run("config", "set", "blob", code=1)
    assert "it is empty" in run("config", "set", "blob", "--allow-empty")
    run("delete", "config", "blob")
