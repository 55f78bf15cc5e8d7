"""A real database under default settings, through ordinary mistakes, from the command line."""

import json
import signal
import time

import pytest

from tests.support.database import postgres
from tests.support.waiting import eventually

MANIFEST = """
apiVersion: covey/v1
kind: Service
metadata: {{name: db}}
spec:
  task:
    image: {image}
    command: [postgres, -c, port={listen}]
    resources: {{memory: {memory}}}
    env: {{POSTGRES_PASSWORD_FILE: /run/secrets/password}}
    secrets: [{{name: password, file: /run/secrets/password}}]
    volumes: [{{name: data, path: /var/lib/postgresql}}]
    ports: {{sql: {{host: {port}, container: 5432}}}}
    check: {{command: [pg_isready, -h, 127.0.0.1], timeout: 10s, startPeriod: {patience}}}
  endpoints: {{sql: {{port: sql}}}}
"""
SILENCE = 20


@pytest.fixture
def image(docker_socket, registry):
    with postgres.image(f"{registry.address}/postgres") as name:
        yield name


class Database:
    def __init__(self, cluster, image, port):
        self.cluster, self.covey = cluster, cluster.covey
        self.fields = {"image": image, "port": port, "listen": 5432}
        self.fields |= {"memory": "128Mi", "patience": "2m"}

    def apply(self, *flags, **changes):
        manifest = MANIFEST.format(**self.fields | changes)
        return self.covey("apply", "-f", "-", *flags, input=manifest, check=False)

    def status(self):
        """The exit code, the health and the ready count."""
        shown = self.covey("status", "-o", "json", check=False)
        (service,) = json.loads(shown.stdout)["items"]
        return shown.returncode, service["status"]["health"], service["status"]["ready"]

    def wait(self, *status):
        eventually(lambda: self.status() == status, timeout=120)

    def running(self):
        return [task["metadata"]["name"] for task in self.cluster.running("db")]


@pytest.mark.timeout(600)
def test_postgres_loses_no_row_and_is_never_stopped_needlessly(image, start_cluster, free_port):
    cluster, port = start_cluster(), free_port()
    db, covey = Database(cluster, image, port), cluster.covey
    covey("secret", "set", "password", input="first-secret")
    assert db.apply().returncode == 0
    with postgres.Client(port, "first-secret") as client:

        def writes_on(connections):
            written = len(client.acknowledged)
            eventually(lambda: len(client.acknowledged) > written)
            assert (client.connections, db.status()) == (connections, (0, "healthy", 1))

        writes_on(connections=1)
        covey("rollout", "restart", "db")
        writes_on(connections=2)
        task = db.running()

        mistyped = db.apply(image=f"{image}-typo")
        assert (mistyped.returncode, "cannot pull" in mistyped.stderr) == (3, True)
        writes_on(connections=2)

        db.apply("--detach", memory="512Ti")
        db.wait(3, "degraded", 1)
        assert "512Ti of memory" in covey("why", "db").stdout
        covey("rollout", "abort", "db", check=False)
        db.wait(0, "healthy", 1)
        writes_on(connections=2)
        assert db.running() == task

        db.apply("--detach", listen=5999, patience="15s")
        eventually(lambda: db.running() not in ([], task), timeout=120)
        assert db.status()[::2] == (3, 0)
        client.password = "second-secret"
        covey("secret", "set", "password", "--detach", input="second-secret")
        db.wait(0, "healthy", 1)
        covey("rollout", "status", "db", check=False)
        writes_on(connections=3)
        assert client.query("SELECT 1", password="first-secret") is None
        task = db.running()

        agents = [f"agent/node-{number}" for number in (1, 2, 3)]
        for agent in agents:
            cluster.kill(agent, signal.SIGSTOP)
        silent_until = time.monotonic() + SILENCE
        db.wait(3, "down", 0)
        assert cluster.service("db")["status"]["lost"] == 1
        eventually(lambda: time.monotonic() > silent_until)
        assert f":{port}" in covey("get", "endpoints", "sql").stdout
        for agent in agents:
            cluster.kill(agent, signal.SIGCONT)
        db.wait(0, "healthy", 1)
        writes_on(connections=3)
        assert db.running() == task

    assert set(client.acknowledged) <= set(client.query("SELECT id FROM rows"))
    starts = covey("exec", "db", "--", "cat", f"{postgres.DATA}/starts").stdout.splitlines()
    assert starts == ["shut down"] * 5  # The first, the restart, two bad releases, the rollback.
