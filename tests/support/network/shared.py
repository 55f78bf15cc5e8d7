"""What a shared network gives. It is the same on both back ends."""

import json

from tests.support.waiting import eventually

QUICK = {"minHealthy": "0s"}


def check_a_shared_network_joins_namespaces(cluster, task, ask):
    """`task` answers with its host name on port 80. `ask` tries `$host` once, and prints that."""

    def manifest(key, network, kind="Service", node="node-1", **fields):
        namespace, name = key.split("/")
        spec = {"task": task | {"network": network, "stop": {"grace": "0s"}} | fields}
        spec["placement"] = {"constraints": [f"node.name == {node}"]}
        spec |= {"update": QUICK} if kind == "Service" else {"trigger": "manual"}
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": "covey/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def apply(*manifests):
        text = "\n---\n".join(map(json.dumps, manifests))
        return cluster.covey("apply", "-f", "-", input=text).stdout

    def asking(*hosts):
        return ["sh", "-c", f"for host; do ({ask}) 2>/dev/null; done; true", "sh", *hosts]

    def answers(done):
        return [line.split()[0] for line in done.stdout.splitlines() if "error" not in line]

    def heard(key, *hosts, verb="exec"):
        namespace, name = key.split("/")
        return answers(cluster.covey(verb, "-n", namespace, name, "--", *asking(*hosts)))

    member = {"join": "front_door"}
    app = member | {"allowFrom": [], "aliases": ["shop_app", "mail.example"]}
    said = apply(manifest("edge/proxy", member), manifest("edge/idle", {}))
    assert "edge/proxy: no other namespace has joined the network front_door yet" in said
    said = apply(
        manifest("shop/app", app, node="node-2"),
        manifest("shop/idle", {}, node="node-2", hostname="other"),
        manifest("ops/probe", member, "Job", command=asking("app", "idle.shop.covey")),
    )
    try:
        assert "no other namespace" not in said
        before = cluster.running("proxy", "edge")[0]["metadata"]["uid"]
        eventually(
            lambda: heard("edge/proxy", "app", "shop_app", "app.shop.covey") == ["app-1"] * 3
        )
        assert heard("shop/app", "proxy", "idle") == ["proxy-1", "other"]
        assert heard("edge/proxy", "mail.example", "idle.shop.covey") == []
        assert heard("edge/idle", "app", "app.shop.covey") == []
        assert heard("shop/idle", "app", "proxy", "proxy.edge.covey") == []
        assert answers(cluster.covey("run", "probe", "-n", "ops")) == ["app-1"]
        assert heard("edge/proxy", "app", verb="run") == ["app-1"]
        described = cluster.covey("describe", "service", "app", "-n", "shop").stdout
        assert "edge/proxy, ops/probe on front_door" in described

        apply(manifest("edge/proxy", {}), manifest("edge/idle", member))
        eventually(lambda: heard("edge/idle", "app") == ["app-1"])
        eventually(lambda: heard("edge/proxy", "app", "app.shop.covey") == [])
        assert heard("shop/app", "idle", "idle.edge.covey") == ["other", "idle-1"]
        assert cluster.running("proxy", "edge")[0]["metadata"]["uid"] == before
    finally:
        cluster.request("DELETE", "/v1/namespaces/ops/jobs/probe")
