"""A real Prometheus scrapes `covey dev`. It is one story, since starting the two is the cost."""

import json
import os
import re
import signal
import sys
import time

import pytest

from covey.bus.crypto.sealing import new_private_key, public_key_of
from tests.support.monitoring.fixtures import ALERTS, DASHBOARD, needs
from tests.support.monitoring.prometheus import prometheus_for
from tests.support.paths import ROOT
from tests.support.waiting import eventually

SLEEP = {"command": ["sleep", "600"]}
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
        give_every_metric_something_to_show(cluster, nats_server)
        prometheus.wait_for('covey_service_replicas_ready{service="web"} == 2')
        prometheus.wait_for("covey_scheduling_latency_seconds_count > 0")

        a_dead_replica_fires_the_alert_and_collection_does_not_end_it(cluster, prometheus)
        assert prometheus.wait_for('orders{job="covey-services", service="shop"}') == [42]
        every_query_of_the_dashboard_returns_data(prometheus)
        the_manual_has_exactly_the_metrics_that_were_scraped(prometheus)
        groups = prometheus.get("rules")["groups"]
        assert not [rule for group in groups for rule in group["rules"] if rule["health"] == "err"]


def give_every_metric_something_to_show(cluster, silent_nats):
    quick = {"minHealthy": "0s"}
    cluster.apply("web", replicas=2, task=SLEEP, restart={"when": "never"}, update=quick)
    cluster.apply("phoenix", task=SLEEP, restart={"delay": "10ms"}, update=quick)
    cluster.apply("huge", task=SLEEP | {"resources": {"cpu": 1000}})
    cluster.apply("broken", task={"command": ["false"]}, restart={"when": "never"})
    exporter = {"command": [sys.executable, "-c", EXPORTER], "ports": {"http": {}}}
    cluster.apply("shop", task=exporter, endpoints={"stats": {"port": "http", "tags": ["scrape"]}})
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
    for alert in ("CoveyRolloutFailed", "CoveyRegionUnreachable"):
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
