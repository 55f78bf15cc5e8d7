"""docs/operate/install.md, on loopback and without systemd."""

import json
import signal
import socket
from contextlib import suppress

import psutil

from tests.support.objects import document
from tests.support.waiting import eventually


def says(process, text):
    return eventually(lambda: text in process.log.read_text(), timeout=90)


def plain_answer(port, request):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(request)
        with suppress(ConnectionError):
            return connection.makefile("rb").read()
    return b""


def test_from_init_to_a_running_service_with_tls_everywhere(install, shell):
    site, stranger = install("redis", "nats", region="main"), install(region="other")
    shell.start_control_plane(site)
    url = f"https://127.0.0.1:{site.ports['api']}"
    first_admin = site.root / "client/client.yaml"
    token = shell.run("token", "create", "alice", "--role", "admin", config=first_admin)

    refused = shell.attempt("login", url, "--ca", stranger.ca, input=token)
    assert refused.returncode != 0
    assert "certificate" in refused.stderr
    assert b"HTTP" not in plain_answer(site.ports["api"], b"GET /healthz HTTP/1.0\r\n\r\n")
    assert b"NOAUTH" not in plain_answer(site.ports["redis"], b"PING\r\nQUIT\r\n")
    shell.run("login", url, "--ca", site.root / "client/ca.crt", input=token)

    machine = {"agent_dir": shell.agent_dir, "allow": "process", "docker_socket": "off"}
    program, *printed = shell.run("node", "invite").split()
    assert program == "covey"
    agent = shell.start(*printed, "--name", "one", **machine)
    says(agent, "joined")
    manifest = document("hello", update={"minHealthy": "0s"})
    shell.run("apply", "-f", "-", input=json.dumps(manifest))
    [task] = json.loads(shell.run("get", "tasks", "-o", "json"))["items"]
    process = psutil.Process(task["status"]["pid"])
    assert "COVEY_JOIN" not in process.environ()
    eventually(lambda: "hello" in shell.run("events"), timeout=60)

    # After a rotation the seed's token admits no machine, and a joined node needs no flags.
    seeded = {"env_file": site.root / "agent/covey.env", "docker_socket": "off"}
    late = shell.home / "late"
    shell.run("node", "join-token", "--rotate")
    says(shell.start("agent", agent_dir=late, node_name="late", **seeded), "token is not valid")
    agent.send_signal(signal.SIGTERM)
    agent.wait()
    says(shell.start("agent", **machine), "joined")
    assert process.is_running()
