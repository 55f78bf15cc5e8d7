"""A real Prometheus on loopback, configured by the commands in docs/operate/monitoring.md."""

import math
import os
import re
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from tests.support.monitoring.fixtures import ALERTS, ROOT
from tests.support.waiting import eventually

MANUAL = (ROOT / "docs/operate/monitoring.md").read_text()
_PATIENCE = 90


class Prometheus:
    def __init__(self, http):
        self.http = http

    def get(self, path, **params):
        response = self.http.get(f"/api/v1/{path}", params=params)
        assert response.is_success, f"{params}: {response.text}"
        return response.json()["data"]

    def values(self, query):
        """A quantile of nothing is NaN, which is no data."""
        numbers = (float(each["value"][1]) for each in self.get("query", query=query)["result"])
        return [number for number in numbers if not math.isnan(number)]

    def wait_for(self, query):
        """The values, once there are some."""
        try:
            return eventually(lambda: self.values(query), timeout=_PATIENCE)
        except AssertionError as error:
            error.add_note(f"the query: {query}")
            raise

    def is_ready(self):
        with suppress(httpx2.TransportError):
            return self.http.get("/-/ready").is_success


@contextmanager
def prometheus_for(cluster, directory, port):
    """Its rules are the shipped ones with each `for` shortened."""
    rules = directory / ALERTS.relative_to(ROOT)
    rules.parent.mkdir(parents=True)
    rules.write_text(re.sub(r"(?m)^( +for:) \w+$", r"\1 1s", ALERTS.read_text()))
    commands = re.search(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    environment = os.environ | {"DEV": str(cluster.directory)}
    subprocess.run(["sh", "-ec", commands], cwd=directory, env=environment, check=True)
    command = [
        "prometheus",
        f"--config.file={cluster.directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    log = directory / "prometheus.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        try:
            prometheus = Prometheus(http)
            eventually(lambda: process.poll() is not None or prometheus.is_ready(), timeout=90)
            assert process.poll() is None, log.read_text()
            yield prometheus
        finally:
            process.kill()
