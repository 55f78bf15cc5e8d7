"""The network under `covey dev`, for a user who is not root."""

import os
import signal
import socket
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from tests.support.cluster.dev import Cluster, show_logs_on_failure
from tests.support.docker.containers import fetch
from tests.support.docker.engine import networks, remove_networks
from tests.support.docker.postgres import postgres_image
from tests.support.network.runs import check_runs_connect_as_their_job_or_service
from tests.support.waiting import eventually

NOBODY = 65534
QUICK = {"minHealthy": "0s"}
SERVE = "echo $COVEY_TASK > /tmp/index.html; exec httpd -f -h /tmp -p 80"


@pytest.fixture
def dev(request, short_path, docker_socket):
    under = ()
    if os.geteuid() == 0:
        os.chown(short_path, NOBODY, NOBODY)
        # It may read everything, since Python or the checkout can be in root's home.
        under = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}"]
        under += [f"--groups={docker_socket.stat().st_gid}"]
        under += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    with closing(Cluster(short_path / "dev", nodes=2, under=under)) as cluster:
        show_logs_on_failure(request, cluster)
        yield cluster.start()
    assert remove_networks(docker_socket, short_path) == []


def said(dev, service, *command, namespace="default"):
    done = dev.covey("exec", "-n", namespace, service, "--", *command, check=False)
    return (done.stdout + done.stderr).strip()


def test_a_web_container_reaches_postgresql_as_db_and_no_other_namespace_does(dev, docker_socket):
    def query(host="db", namespace="default"):
        command = ["psql", "-h", host, "-p", "5432", "-U", "postgres", "-Atc", "SELECT 6 * 7"]
        return said(dev, "web", *command, namespace=namespace)

    with postgres_image() as image:
        db = {"image": image, "env": {"POSTGRES_PASSWORD": "sesame"}}
        env = {"PGPASSWORD": "sesame", "PGCONNECT_TIMEOUT": "2"}
        web = {"image": image, "entrypoint": [], "command": ["sleep", "600"], "env": env}
        web["stop"] = {"signal": "SIGTERM"}
        dev.apply("db", task=db, update=QUICK)
        for namespace in ("default", "staging"):
            dev.apply("web", namespace=namespace, task=web, update=QUICK)
        [first], [client] = dev.wait_healthy("db"), dev.wait_healthy("web")
        dev.wait_healthy("web", "staging")
        eventually(lambda: query() == "42")
        assert "Network is unreachable" in query("db.default.covey", "staging")
        assert "timeout expired" in query(said(dev, "db", "hostname", "-i"), "staging")

        db["network"] = {"aliases": ["sql"], "allowFrom": ["staging/web"]}
        dev.apply("db", task=db, update=QUICK)
        eventually(lambda: query("sql.default.covey", "staging") == "42")
        eventually(lambda: "Network is unreachable" in query())
        assert [task["metadata"]["uid"] for task in dev.running("db")] == [first["metadata"]["uid"]]

        # A killed run's tasks and networks are taken over, and a replaced task is found again.
        dev.stop(signal.SIGKILL)
        dev.start()
        db |= {"network": {}, "env": db["env"] | {"EDITION": "2"}}
        dev.apply("db", task=db, update=QUICK)
        dev.delete("web", "staging")
        [second] = eventually(lambda: len(tasks := dev.wait_healthy("db")) == 1 and tasks)
        assert second["metadata"]["uid"] != first["metadata"]["uid"]
        eventually(lambda: query() == "42")
        assert [task["metadata"]["uid"] for task in dev.running("web")] == [
            client["metadata"]["uid"]
        ]
        eventually(
            lambda: not any("staging" in n["Name"] for n in networks(docker_socket, dev.directory))
        )
        dev.delete_services()


def test_allow_from_binds_by_address_and_from_the_first_instruction(dev, busybox_image):
    def apply(name, first="true", **task):
        task |= {"image": busybox_image, "command": ["sh", "-ec", f"{first}; {SERVE}"]}
        dev.apply(name, task=task, update=QUICK)
        dev.wait_healthy(name)

    apply("web")
    apply("worker")
    eventually(lambda: said(dev, "web", "wget", "-qO-", "http://worker").startswith("worker"))
    # Its init step has a container of its own, and the main one must still get the rules.
    first = "wget -qO- http://worker"
    apply("db", first, network={"allowFrom": ["web"]}, user="1000", init=[{"command": first}])
    assert len(dev.tasks("db")) == 1
    eventually(lambda: said(dev, "web", "wget", "-qO-", "http://db").startswith("db"))
    addresses = said(dev, "db", "sh", "-c", "ip -o -4 address | awk '/eth/ {print $4}'").split()
    assert len(addresses) == 2

    def refused():
        get = "timeout", "1", "wget", "-qO-"
        answers = [said(dev, "worker", *get, f"http://{at.partition('/')[0]}") for at in addresses]
        assert not any("db" in answer for answer in answers)
        return any("refused" in answer for answer in answers)

    eventually(refused)
    dev.delete_services()


def test_runs_connect_as_their_job_or_service(cluster, busybox_image):
    serve = ["sh", "-c", "hostname > /tmp/index.html; exec httpd -f -h /tmp -p 80"]
    check_runs_connect_as_their_job_or_service(
        cluster, busybox_image, serve, "wget -qO- http://$host"
    )


def test_a_published_port_fails_no_connection_in_an_update(dev, busybox_image, free_port):
    port, answers, done = free_port(), Counter(), threading.Event()

    def apply(edition, publish=port):
        task = {"image": busybox_image, "command": ["sh", "-c", SERVE], "env": {"EDITION": edition}}
        task["ports"] = {"http": {"container": 80, "publish": publish}}
        task["check"] = {"http": "/", "interval": "1s"}
        dev.apply("web", task=task, replicas=2, update=QUICK | {"order": "start-first"})
        return dev.wait_healthy("web")

    def load():
        with httpx2.Client(trust_env=False) as client:
            while not done.wait(0.005):
                try:
                    answers[client.get(f"http://127.0.0.1:{port}").text] += 1
                except httpx2.HTTPError as error:
                    answers[repr(error)] += 1

    with socket.create_server(("127.0.0.1", port)):
        apply("1")
        eventually(lambda: f"Port {port}/tcp is not open" in dev.output())
    eventually(lambda: fetch(port))
    (loader := threading.Thread(target=load)).start()
    try:
        eventually(lambda: len(answers) >= 2)
        apply("2")
        eventually(lambda: len(dev.running("web")) == 2 and len(answers) >= 4)
    finally:
        done.set()
        loader.join()
    assert set(answers) == {f"{task['metadata']['name']}\n" for task in dev.tasks("web")}

    for node in ("node-1", "node-2"):
        dev.restart(f"agent/{node}")
        eventually(lambda: fetch(port))

    lowest = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
    if lowest.exists() and int(lowest.read_text()) > 1000:
        apply("2", publish=1000)
        eventually(lambda: "ip_unprivileged_port_start=1000" in dev.output())
