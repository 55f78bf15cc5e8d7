"""A failed task's output is shown from its node, and is in neither the store nor the feed."""

import base64
import gzip
import json
import signal
import sys
import time

from tests.support.cli.command import manifest
from tests.support.waiting import eventually

SECRET = 'p@ss "wörd"/9x7q'
PRINTS_ITS_SECRET = """
import json, os, sys, urllib.parse
value = os.environ["PW"]
print("connecting with", value)
print(json.dumps({"password": value}), file=sys.stderr)
print("db://me:" + urllib.parse.quote(value, safe=""), file=sys.stderr)
raise ValueError(value.encode())
"""
NEVER = {"when": "never"}
WATCHED = {"minHealthy": "1m"}


def failed_task(cluster):
    [task] = [task for task in cluster.tasks("web") if task["status"]["state"] == "failed"]
    return task["metadata"]["name"]


def test_both_streams_are_shown_and_no_form_of_a_secret_is_stored(covey, cluster):
    assert covey("secret", "set", "printed", input=SECRET).code == 0
    task = {
        "command": [sys.executable, "-c", PRINTS_ITS_SECRET],
        "secrets": [{"name": "printed", "env": "PW"}],
    }
    applied = covey("apply", "-f", "-", input=manifest(task=task, restart=NEVER, update=WATCHED))
    assert applied.code == 3
    name, deployment = failed_task(cluster), cluster.service("web")["rollout"]["deployment"]
    for text in (
        applied.err,
        covey("why", "web").out,
        covey("describe", "task", name).out,
        covey("describe", "deployment", deployment).out,
        covey("rollout", "status", "web").err,
    ):
        assert text.count(f"Last lines of stdout of {name}:") == 1
        assert "connecting with [secret]\n" in text
        assert "ValueError" in text
    finding = json.loads(covey("why", "web", "-o", "json").out)["findings"][0]
    assert (finding["task"], finding["stdout"]) == (name, "connecting with [secret]")
    assert "ValueError" in finding["stderr"]

    def feed():
        return covey("events", "--service", "web", "--tail", 200, "-o", "json").out

    eventually(lambda: f'"failedTask":"{name}"' in feed().replace('": "', '":"'))
    store = gzip.decompress(base64.b64decode(cluster.get("/v1/backup")["data"])).decode()
    for text in (feed(), store):
        assert name in text
        assert "9x7q" not in text
    cluster.delete_services()
    assert covey("delete", "secret", "printed").code == 0


def test_an_error_is_found_behind_a_flood_of_the_other_stream(covey):
    script = "echo no licence >&2; sleep 0.1; seq 2000; exit 1"
    text = covey("apply", "-f", "-", input=manifest(script=script, update=WATCHED)).err
    assert "\n  no licence" in text
    assert ":\n  1991\n" in text


def test_a_failed_sidecars_lines_are_its_own(covey):
    sidecars = {"proxy": {"command": ["sh", "-c", "echo bad route; exit 2"]}}
    web = manifest(script="echo main; exec sleep 600", task={"sidecars": sidecars}, update=WATCHED)
    text = covey("apply", "-f", "-", input=web).err
    assert "Last lines of stdout of sidecar proxy of web-1-" in text
    assert "  bad route" in text
    assert "  main" not in text


def test_a_node_that_is_away_costs_a_sentence_and_a_few_seconds(start_cluster):
    cluster = start_cluster(nodes=1, compact=False, node_timeout="6s")
    cluster.apply("web", task={"command": ["sh", "-c", "echo boom; exit 1"]}, restart=NEVER)
    eventually(lambda: "  boom" in cluster.covey("why", "web").stdout)
    name = failed_task(cluster)

    cluster.kill("agent/node-1", signal.SIGSTOP)
    began = time.monotonic()
    story = cluster.covey("why", "web").stdout
    assert time.monotonic() - began < 8  # How long the log relay would wait.
    assert "exited with code 1" in story
    assert f"The output of {name} is on node-1, which " in story
    eventually(lambda: "on node-1, which is down." in cluster.covey("why", "web").stdout)
