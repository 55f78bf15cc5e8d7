"""A real database under default settings, through ordinary mistakes, from the command line."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from tests.support.docker.postgres import DATA, postgres_image, programs
from tests.support.waiting import eventually


class Client:
    """It holds one connection open and inserts rows, and connects again when that is closed."""

    def __init__(self, port, password):
        self.port, self.password = port, password
        self.acknowledged = []
        self.connections = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _psql(self, password=None):
        command = [programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-U", "postgres"]
        command += ["-h", "127.0.0.1", "-p", str(self.port)]
        env = os.environ | {"PGPASSWORD": password or self.password, "PGCONNECT_TIMEOUT": "5"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=env, text=True, **pipes)

    def query(self, statement, password=None):
        """The rows, or None if it was refused."""
        with self._psql(password) as psql:
            output, _ = psql.communicate(statement)
        return None if psql.returncode else output.splitlines()

    def __enter__(self):
        assert self.query("CREATE TABLE rows (id serial)") == []
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()

    def _run(self):
        while not self._closing.wait(0.2):
            with suppress(BrokenPipeError), self._psql() as psql:
                self._insert(psql)

    def _insert(self, psql):
        connected = False
        while not self._closing.wait(0.05):
            print("INSERT INTO rows DEFAULT VALUES RETURNING id;", file=psql.stdin, flush=True)
            if not (row := psql.stdout.readline().strip()):
                return
            self.connections += not connected
            connected = True
            self.acknowledged.append(row)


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
    with postgres_image(f"{registry.address}/postgres") as name:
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
    with Client(port, "first-secret") as client:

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
    starts = covey("exec", "db", "--", "cat", f"{DATA}/starts").stdout.splitlines()
    assert starts == ["shut down"] * 5  # The first, the restart, two bad releases, the rollback.
