"""The command line, the API and the metrics agree on what runs, and say why the rest does not."""

import json
import os
import signal

from tests.support.cli.command import manifest
from tests.support.monitoring import gauge
from tests.support.waiting import eventually

NEVER = {"when": "never"}


def kill_until_given_up(cluster, task):
    os.kill(task["status"]["pid"], signal.SIGKILL)
    eventually(lambda: cluster.get("/v1/tasks", gaveUp=True)["items"])


def test_collection_hides_no_missing_replica_and_an_apply_brings_it_back(covey, cluster):
    web = manifest(replicas=2, restart=NEVER)
    assert covey("apply", "-f", "-", input=web).code == 0
    killed, survivor = cluster.running("web")
    kill_until_given_up(cluster, killed)
    eventually(lambda: cluster.service("web")["status"]["health"] == "degraded")

    assert covey("gc") == (0, "Collected 0 tasks.\n", "")

    status = covey("status")
    assert status.code == 3
    assert status.out.splitlines()[1].split()[:3] == ["web", "degraded", "1/2"]
    served = cluster.service("web")["status"]
    scrape = cluster.http.get("/metrics").text
    assert served["health"] == "degraded"
    assert gauge(scrape, "covey_service_health", service="web", health="degraded") == 1
    assert gauge(scrape, "covey_service_health", service="web", health="healthy") == 0
    for count, expected in {"desired": 2, "running": 1, "ready": 1, "lost": 0}.items():
        assert served[count] == expected
        assert gauge(scrape, f"covey_service_replicas_{count}", service="web") == expected
    assert sorted(t["spec"]["desired"] for t in cluster.tasks("web")) == ["running", "shutdown"]

    again = covey("apply", "-f", "-", input=web)
    assert again.code == 0, again.err
    assert again.out.startswith("web: unchanged; retrying the slots that had given up\n")
    assert covey("status").code == 0
    pids = {task["status"]["pid"] for task in cluster.running("web")}
    assert len(pids) == 2
    assert survivor["status"]["pid"] in pids
    assert len(cluster.get("/v1/deployments", service="web")["items"]) == 1

    assert covey("gc").out == "Collected 1 task.\n"
    assert len(cluster.tasks("web")) == 2
    assert covey("why", "web") == (0, "web: healthy, 2 of 2 ready\nNothing is missing.\n", "")


def test_a_wait_for_health_ends_as_soon_as_a_slot_has_given_up(covey, cluster, tmp_path):
    broken, up = tmp_path / "broken", {"command": ["test", "-e", "up"]}
    script = f"if [ -e {broken} ]; then echo no licence >&2; exit 7; fi; touch up; exec sleep 600"
    web = manifest(script=script, task={"check": up}, restart=NEVER)
    assert covey("apply", "-f", "-", input=web).code == 0
    broken.touch()
    kill_until_given_up(cluster, *cluster.running("web"))

    retried = covey("apply", "-f", "-", input=web)
    assert retried.code == 3
    assert "slot 1 has given up" in retried.err
    assert "no licence" in retried.err  # So it is the retry's end, and not the killed task's.

    broken.unlink()
    scaled = covey("scale", "web", 2)
    assert scaled.code == 3
    assert "slot 1 has given up" in scaled.err
    assert covey("scale", "web", 0).code == 0


def test_why_says_what_placement_needs_and_what_is_free(covey, cluster):
    cluster.apply("web", task={"command": ["sleep", "600"], "resources": {"memory": "900Ti"}})
    eventually(lambda: cluster.service("web")["status"]["health"] == "down")
    result = covey("why", "web")
    headline, story = result.out.split("\n", 1)
    assert (result.code, headline) == (0, "web: down, 0 of 1 ready")
    assert "900Ti" in story
    assert "free" in story
    finding, *_ = json.loads(covey("why", "web", "-o", "json").out)["findings"]
    assert finding["text"] in story
    assert covey("why", "wbe").code == 1


def test_why_gives_the_exit_code_and_stderr_that_cannot_act_on_the_terminal(covey, cluster):
    command = ["sh", "-c", r"printf 'first\nboom \033[2J\n' >&2; exit 7"]
    cluster.apply("web", task={"command": command}, restart={"delay": "1m"})
    eventually(lambda: len(cluster.tasks("web")) == 2)
    assert covey("gc").code == 0
    story = covey("why", "web").out
    assert "code 7" in story
    assert "next" in story
    assert "\n    first\n    boom \\x1b[2J\n" in story


def test_a_task_whose_check_fails_is_not_ready_and_then_replaced(covey, cluster, tmp_path):
    # The first probe of a sick task misses at once. The second misses only when it is let go.
    probe = (
        f"cd {tmp_path}; [ -e $COVEY_TASK.sick ] || exit 0; "
        "if [ -e missed ]; then until [ -e go ]; do sleep 0.05; done; fi; touch missed; exit 1"
    )
    check = {"command": ["sh", "-c", probe], "interval": "100ms", "timeout": "2m", "failures": 2}
    web = manifest(task={"check": check}, restart={"delay": "10ms"})
    assert covey("apply", "-f", "-", input=web).code == 0
    [first] = cluster.running("web")

    (tmp_path / f"{first['metadata']['name']}.sick").touch()
    eventually(lambda: cluster.service("web")["status"]["ready"] == 0)
    assert cluster.service("web")["status"]["running"] == 1
    assert covey("status").code == 3
    assert "check failed" in covey("why", "web").out

    (tmp_path / "go").touch()
    [second] = cluster.wait_healthy("web")
    assert second["metadata"]["uid"] != first["metadata"]["uid"]


def test_apply_states_the_price_of_fence(covey):
    fence = {"policy": "fence", "after": "45s"}
    text = manifest(replicas=0, disconnect=fence, task={"stop": {"grace": "20s"}})
    out = covey("apply", "-f", "-", input=f"{text}\n{manifest('other', replicas=0)}").out
    [price] = [line for line in out.splitlines() if "fence" in line]
    assert price.startswith("web: ")
    assert "outage longer than 45s stops its tasks" in price
    assert "after about 1m5s" in price
