"""No fault of the control plane or of an agent touches a running task."""

import os
import signal
import sys
from contextlib import suppress

import httpx2
import pytest
import redis

from covey.agent.drivers.process.runner.control import stop_runner
from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.cluster.workloads import SLEEP, in_state, node_states, processes, shell
from tests.support.programs import dies_before_publishing
from tests.support.waiting import eventually

SHORT_LEASE = {"COVEY_LEASE": "3s"}


def patiently(read):
    """Through an outage, in which the API rightly refuses to answer."""

    def attempt():
        with suppress(AssertionError, httpx2.HTTPError):
            return read()

    return eventually(attempt, timeout=90)


def leads(cluster, process):
    text = httpx2.get(cluster.info["processes"][process]["metrics"], trust_env=False).text
    return f'covey_leader{{controller="{process}"}} 1.0' in text


def assert_untouched_and_working(cluster, before):
    """The old tasks are the same processes, and a new one makes it through the whole pipeline."""
    replicas = len(before) + 1
    patiently(lambda: cluster.apply("web", replicas=replicas, task=SLEEP | {"ports": {"a": {}}}))
    tasks = patiently(lambda: cluster.wait_healthy("web"))
    assert len(cluster.tasks("web")) == replicas
    assert processes(tasks).items() >= before.items()
    assert len({task["placement"]["ports"]["a"] for task in tasks}) == replicas
    return processes(tasks)


def start_web(cluster):
    cluster.apply("web", replicas=3, task=SLEEP | {"ports": {"a": {}}})
    return processes(cluster.wait_healthy("web"))


def test_killing_redis_nats_and_every_controller_restarts_no_task(start_cluster):
    cluster = start_cluster(compact=False, env=SHORT_LEASE)
    running, nodes = start_web(cluster), cluster.nodes()
    for server in ("redis", "nats"):
        cluster.restart(server)
        running = assert_untouched_and_working(cluster, running)
    for name in (*CONTROLLER_NAMES, "api"):
        cluster.kill(name)
    assert_untouched_and_working(cluster, running)
    assert cluster.nodes() == nodes


@pytest.mark.parametrize("server", ["redis", "nats"])
def test_an_outage_longer_than_the_node_timeout_marks_no_node_down(start_cluster, server):
    cluster = start_cluster(node_timeout="5s", env=SHORT_LEASE)
    running, nodes = start_web(cluster), cluster.nodes()
    cluster.kill(server, signal.SIGSTOP)
    # The agents give up on a frozen NATS after 8 s; the controllers, on Redis after 5 s.
    process, text = {
        "nats": ("agent/node-1", "cannot use NATS"),
        "redis": ("controllers", "cannot read the store"),
    }[server]
    seen = cluster.log(process).count(text)
    eventually(lambda: cluster.log(process).count(text) > seen)
    if server == "nats":
        eventually(lambda: cluster.service("web")["status"]["health"] == "unknown")
    cluster.resume()
    assert_untouched_and_working(cluster, running)
    assert cluster.nodes() == nodes


def test_a_controller_killed_between_commit_and_publish_loses_nothing(start_cluster, spawn):
    cluster = start_cluster(nodes=1, compact=False, env=SHORT_LEASE)
    cluster.kill("replicated-orchestrator", signal.SIGSTOP)
    doomed = spawn(cluster, dies_before_publishing.__file__, program=[sys.executable])
    cluster.apply("web", task=SLEEP)
    assert doomed.wait(60) == -signal.SIGKILL
    before = processes(cluster.wait_healthy("web"))
    cluster.resume()
    cluster.apply("web", replicas=2, task=SLEEP)
    assert processes(cluster.wait_healthy("web")).items() >= before.items()
    assert len(cluster.tasks("web")) == 2


def test_a_suspended_leader_resumes_as_a_standby_and_marks_no_node_down(start_cluster, spawn):
    cluster = start_cluster(compact=False, node_timeout="5s", env=SHORT_LEASE)
    running, nodes = start_web(cluster), cluster.nodes()
    cluster.kill("dispatcher", signal.SIGSTOP)
    standby = spawn(cluster, "controller", "dispatcher", node_timeout="5s")
    running = assert_untouched_and_working(cluster, running)
    # A node that really is silent shows when the timeout has passed for the old leader too.
    newcomer = spawn(
        cluster,
        *("agent", "--name", "spare", "--dir", str(cluster.directory / "spare")),
        *("--allow", "all"),
        join_token=cluster.get("/v1/join-token")["token"],
    )
    eventually(lambda: "spare" in node_states(cluster))
    newcomer.kill()
    stop_runner(cluster.directory / "spare")
    eventually(lambda: node_states(cluster)["spare"] == "down")
    cluster.resume()
    eventually(lambda: "no longer leading" in cluster.log("dispatcher"))
    assert standby.poll() is None
    standby.terminate()
    eventually(lambda: leads(cluster, "dispatcher"))
    assert_untouched_and_working(cluster, running)
    assert cluster.nodes()[:3] == nodes


def test_a_killed_agent_restarts_no_task_and_loses_no_exit_code(start_cluster):
    cluster = start_cluster(nodes=1)
    running = start_web(cluster)
    script = 'trap "exit 7" USR1; touch up; while :; do sleep 0.05; done'
    task = shell(script, check={"command": ["test", "-e", "up"]})
    cluster.apply("job", task=task, restart={"when": "never"})
    [job] = processes(cluster.wait_healthy("job")).values()
    agent = cluster.kill("agent/node-1", signal.SIGSTOP)
    job.send_signal(signal.SIGUSR1)
    eventually(lambda: not job.is_running())
    os.kill(agent, signal.SIGKILL)
    [failed] = eventually(lambda: in_state(cluster, "job", "failed"))
    assert failed["status"]["exitCode"] == 7
    assert_untouched_and_working(cluster, running)


def test_a_wiped_store_stops_no_task_and_the_agents_say_why_they_stay_out(start_cluster):
    cluster = start_cluster(nodes=1, env=SHORT_LEASE)
    running = start_web(cluster)
    with redis.Redis.from_url(cluster.info["redis"]) as store:
        store.flushall()
    eventually(lambda: "it is empty or another cluster's" in cluster.log("agent/node-1"))
    assert cluster.nodes() == []
    assert all(process.is_running() for process in running.values())
