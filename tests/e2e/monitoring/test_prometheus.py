"""A real Prometheus scrapes `covey dev`. It is one story, since starting the two is the cost."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx2
import pytest

from covey.bus.crypto.sealing import new_private_key, public_key_of
from tests.support.cli.command import job
from tests.support.cluster.workloads import SLEEP
from tests.support.monitoring import ALERTS, needs
from tests.support.paths import ROOT
from tests.support.waiting import eventually

DASHBOARD = ROOT / "charts/covey/files/dashboard.json"


MANUAL = (ROOT / "docs/operate/monitoring.md").read_text()
_TIMEOUT = 90


class Prometheus:
    """A real one on loopback, configured by the commands in docs/operate/monitoring.md."""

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
            return eventually(lambda: self.values(query), timeout=_TIMEOUT)
        except AssertionError as error:
            error.add_note(f"the query: {query}")
            raise

    def has_scraped_all(self, pool):
        targets = self.get("targets")["activeTargets"]
        return {each["health"] for each in targets if each["scrapePool"] == pool} == {"up"}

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


EXPORTER = """
import os, time, prometheus_client as p
p.Gauge("orders", "").set(42)
p.start_http_server(int(os.environ["COVEY_PORT_HTTP"]), "127.0.0.1")
time.sleep(600)
"""
FIRING = 'ALERTS{alertname="CoveyReplicasMissing", alertstate="firing", service="web"}'
RESTARTS = 'covey_service_restarts_total{service="phoenix"}'


@needs("prometheus")
@pytest.mark.timeout(400)
def test_prometheus_scrapes_a_dev_cluster(start_cluster, nats_server, tmp_path, free_port):
    cluster = start_cluster(nodes=1)
    with prometheus_for(cluster, tmp_path, free_port()) as prometheus:
        give_every_metric_something_to_show(cluster, nats_server, free_port())
        prometheus.wait_for('covey_service_replicas_ready{service="web"} == 2')
        prometheus.wait_for("covey_scheduling_latency_seconds_count > 0")
        # First scrapes are staggered, and a rate shows only what happens after one.
        eventually(lambda: prometheus.has_scraped_all("covey-processes"), timeout=_TIMEOUT)

        a_dead_replica_fires_the_alert_and_collection_does_not_end_it(cluster, prometheus)
        assert prometheus.wait_for('orders{job="covey-services", service="shop"}') == [42]
        every_query_of_the_dashboard_returns_data(prometheus)
        the_manual_has_exactly_the_metrics_that_were_scraped(prometheus)
        groups = prometheus.get("rules")["groups"]
        assert not [rule for group in groups for rule in group["rules"] if rule["health"] == "err"]


def give_every_metric_something_to_show(cluster, silent_nats, port):
    quick = {"minHealthy": "0s"}
    cluster.apply("web", replicas=2, task=SLEEP, restart={"when": "never"}, update=quick)
    published = SLEEP | {"ports": {"http": {"publish": port}}}  # So the agent applies its changes.
    cluster.apply("phoenix", task=published, restart={"delay": "10ms"}, update=quick)
    cluster.apply("huge", task=SLEEP | {"resources": {"cpu": 1000}})
    cluster.apply("broken", task={"command": ["false"]}, restart={"when": "never"})
    exporter = {"command": [sys.executable, "-c", EXPORTER], "ports": {"http": {}}}
    cluster.apply("shop", task=exporter, endpoints={"stats": {"port": "http", "tags": ["scrape"]}})
    jobs = (
        job("true", "seed"),
        job("false", "botched"),
        job("true", "vast", task={"resources": {"cpu": 1000}}),
        job("true", "yearly", schedule={"cron": "@yearly"}),
    )
    cluster.covey("apply", "--detach", "-f", "-", input="\n".join(jobs))
    key = public_key_of(new_private_key()).hex()
    invitation = {"name": "west", "publicKey": key, "natsUrl": silent_nats.url}
    cluster.request("PUT", "/v1/regions/west", json=invitation)


def a_dead_replica_fires_the_alert_and_collection_does_not_end_it(cluster, prometheus):
    prometheus.wait_for(f"{RESTARTS} == 0")
    prometheus.wait_for(f"absent({FIRING})")
    for name in ("web", "phoenix"):
        os.kill(cluster.wait_healthy(name)[0]["status"]["pid"], signal.SIGKILL)
    prometheus.wait_for(FIRING)
    prometheus.wait_for(f"{RESTARTS} == 1")

    cluster.wait_healthy("phoenix")
    cluster.covey("gc")
    assert len(cluster.tasks("phoenix")) == 1
    ready = 'covey_service_replicas_ready{service="web"}'
    prometheus.wait_for(f"timestamp({ready}) > {time.time()}")
    prometheus.wait_for(f"timestamp({FIRING}) > {time.time()}")
    assert prometheus.wait_for(ready) == [1]
    assert prometheus.wait_for(RESTARTS) == [1]
    for alert in ("CoveyRolloutFailed", "CoveyJobFailed", "CoveyRegionUnreachable"):
        prometheus.wait_for(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')


def every_query_of_the_dashboard_returns_data(prometheus):
    text = DASHBOARD.read_text().replace("$__rate_interval", "10m")
    dashboard = json.loads(text.replace("$region", "local").replace("$namespace", "default"))
    queries = [t["expr"] for panel in dashboard["panels"] for t in panel.get("targets", ())]
    assert len(queries) == text.count('"expr"')
    for query in queries:
        prometheus.wait_for(query)
    offered = {}
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            offered[label] = prometheus.get(f"label/{label}/values", **{"match[]": series})
    assert offered == {"region": ["local"], "namespace": ["default"]}


def the_manual_has_exactly_the_metrics_that_were_scraped(prometheus):
    page = (ROOT / "docs/reference/metrics.md").read_text()
    rows = re.findall(r"(?m)^\| `(covey_\w+)` \| (\w+) \|([^|]*)\|", page)
    documented = {name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows}
    scraped = {}
    for name, (metadata, *_) in prometheus.get("metadata").items():
        if name.startswith("covey_") and not name.endswith("_created"):
            suffix = {"counter": "_total", "histogram": "_count"}.get(metadata["type"], "")
            series = name.removesuffix(suffix) + suffix
            labels = eventually(lambda s=series: prometheus.get("labels", **{"match[]": s}))
            own = set(labels) - {"__name__", "job", "instance", "region"}
            scraped[series.removesuffix("_count")] = metadata["type"], own
    assert scraped == documented
    assert set(re.findall(r"covey_\w+", ALERTS.read_text())) <= documented.keys()
