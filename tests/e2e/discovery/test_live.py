"""Discovery on a real cluster."""

import sys
import time

import psutil

from tests.support.waiting import eventually

TASK = {"command": ["sleep", "600"], "ports": {"http": {}, "admin": {}}}
AT_ONCE = {"minHealthy": "0s"}
NOTES_ITS_SIGNAL = """
import pathlib, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
pathlib.Path(sys.argv[1], "up").touch()
signal.sigwait([signal.SIGTERM])
pathlib.Path(sys.argv[1], "signalled").write_text(str(time.time()))
"""


def listed(cluster, **query):
    return cluster.get("/v1/endpoints", **query)["items"]


def test_endpoints_are_added_retagged_and_removed_on_the_same_processes(cluster):
    hosts = {node["metadata"]["name"]: node["status"]["address"] for node in cluster.nodes()}

    def deploy(**endpoints):
        cluster.apply("shop", replicas=3, task=TASK, update=AT_ONCE, endpoints=endpoints)
        return {
            task["metadata"]["name"]: (task["status"]["pid"], task["placement"])
            for task in cluster.wait_healthy("shop")
        }

    def addresses(port):
        return [
            {"host": hosts[at["node"]], "port": at["ports"][port], "task": name, "node": at["node"]}
            for name, (_, at) in sorted(original.items())
        ]

    original, revisions = deploy(), []
    assert (len(original), listed(cluster)) == (3, [])
    for step in (
        {"web": {"port": "http", "tags": ["public"]}},
        {"web": {"port": "http", "tags": ["private"]}, "ops": {"port": "admin", "tags": []}},
        {"ops": {"port": "http", "tags": []}},
        {},
    ):
        assert deploy(**step) == original
        items = listed(cluster)
        assert {item["metadata"]["name"]: (item["tags"], item["addresses"]) for item in items} == {
            name: (entry["tags"], addresses(entry["port"])) for name, entry in step.items()
        }
        revisions += [item["metadata"]["revision"] for item in items[:1]]
    assert revisions == sorted(set(revisions))
    assert len(cluster.tasks("shop")) == 3
    assert all(psutil.pid_exists(pid) for pid, _ in original.values())


def test_a_task_is_out_of_discovery_for_the_delay_before_it_is_signalled(cluster, tmp_path):
    command = [sys.executable, "-c", NOTES_ITS_SIGNAL, str(tmp_path)]
    task = TASK | {"command": command, "stop": {"delay": "2s"}}
    spec = {"task": task, "update": AT_ONCE, "endpoints": {"web": {"port": "http"}}}
    cluster.apply("shop", **spec)
    cluster.wait_healthy("shop")
    eventually((tmp_path / "up").exists)
    listed_at = []

    def look():
        asked = time.time()
        if listed(cluster)[0]["addresses"]:
            listed_at.append(asked)

    look()
    cluster.apply("shop", replicas=0, **spec)
    eventually(lambda: look() or not cluster.running("shop"))
    assert float((tmp_path / "signalled").read_text()) - listed_at[-1] >= 2


def test_lists_are_filtered_and_paged_although_endpoints_share_a_name(cluster):
    for namespace, name, tag in (("a", "one", "x"), ("a", "two", "y"), ("b", "one", "x")):
        spec = {"replicas": 0, "task": TASK, "endpoints": {"web": {"port": "http", "tags": [tag]}}}
        cluster.apply(name, namespace=namespace, labels={"app": name}, **spec)

    def services(**query):
        return [f"{i['metadata']['namespace']}/{i['service']}" for i in listed(cluster, **query)]

    assert services() == ["a/one", "a/two", "b/one"]
    assert services(namespace="a") == ["a/one", "a/two"]
    assert services(service="one") == services(tag="x") == ["a/one", "b/one"]
    assert services(selector="app!=one") == ["a/two"]
    first = cluster.get("/v1/endpoints", limit=1)
    assert (first["items"][0]["kind"], first["items"][0]["apiVersion"]) == ("Endpoints", "covey/v1")
    assert services(**{"continue": first["continue"]}) == ["a/two", "b/one"]
    assert cluster.http.get("/v1/discovery/traefik", params={"tags": "x"}).status_code == 400


def test_prometheus_gets_one_labelled_target_for_each_address(cluster):
    endpoints = {
        "web": {"port": "http"},
        "metrics": {"port": "admin", "tags": ["scrape", "metrics.path=/m?a=b"]},
    }
    cluster.apply("shop", labels={"shop.io/team": "red"}, task=TASK, endpoints=endpoints)
    [task] = cluster.wait_healthy("shop")
    labels = {
        "region": "local",
        "namespace": "default",
        "service": "shop",
        "endpoint": "metrics",
        "task": task["metadata"]["name"],
        "node": task["placement"]["node"],
        "tags": ",scrape,metrics.path=/m?a=b,",
        "tag_metrics_path": "/m?a=b",
        "label_shop_io_team": "red",
    }
    assert cluster.get("/v1/discovery/prometheus", tag="scrape") == [
        {
            "targets": [f"127.0.0.1:{task['placement']['ports']['admin']}"],
            "labels": {f"__meta_covey_{name}": value for name, value in labels.items()},
        }
    ]
    assert cluster.get("/v1/discovery/prometheus", namespace="other") == []
