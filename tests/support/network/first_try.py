"""Services that list each other in `allowFrom`, as Compose's do, on either back end."""

import json

from tests.support.waiting import eventually


def check_a_stack_connects_at_its_first_try(cluster, task, serve, ask, resolve):
    """The last three are shell commands. `ask` and `resolve` print `$host`'s name and address."""
    members = ["proxy", "api", "logs", "db", "migrate"]

    def manifest(name, script, node=None, kind="Service", fields=None, **spec):
        spec["task"] = task | {"command": ["sh", "-ec", script], "stop": {"grace": "0s"}}
        if kind == "Service":
            network = {"allowFrom": members, "aliases": [f"shop_{name}_1"]}
            spec["task"] |= {"network": network} | (fields or {})
            spec["update"] = {"minHealthy": "0s"} | spec.get("update", {})
        spec["placement"] = {"constraints": [f"node.name == {node or 'node-2'}"]}
        metadata = {"name": name, "namespace": "shop"}
        return {"apiVersion": "covey/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def apply():
        cluster.covey("apply", "-f", "-", input="\n---\n".join(map(json.dumps, stack())))
        return {name: cluster.tasks(name, "shop") for name in ("proxy", "api", "logs", "db")}

    def stack():
        once = f"for host in api logs; do {resolve} > /tmp/$host; test -s /tmp/$host; done"
        to_db, hook = (
            f"host=shop_db_1; {ask}",
            {"before": {"command": ["sh", "-ec", f"host=db; {ask}"]}},
        )
        checked = {"ports": {"a": {"container": 80}}, "check": {"tcp": True, "interval": "200ms"}}
        # The proxy looks its upstreams up once, as nginx does, and before they have started.
        after = {"proxy": "started", "db": "ready"}
        return [
            manifest("proxy", f"{once}; {serve}", "node-1"),
            manifest("db", serve, "node-1", fields=checked),
            manifest("migrate", to_db, kind="Job", dependsOn={"db": "ready"}),
            manifest("api", f"{to_db}; {serve}", dependsOn=after, update=hook),
            manifest("logs", f"{to_db}; {serve}", dependsOn=after, mode="global"),
        ]

    def said(verb, name, script):
        return cluster.covey(verb, "-n", "shop", name, "--", "sh", "-c", script, check=False).stdout

    def uids(tasks):
        return {name: [task["metadata"]["uid"] for task in each] for name, each in tasks.items()}

    try:
        before = uids(apply())
        assert [len(each) for each in before.values()] == [1, 1, 1, 1], before
        for name, answer in (("api", "api-1"), ("logs", "node-2")):
            script = f"host=$(cat /tmp/{name}); {ask}"
            eventually(lambda script=script, answer=answer: answer in said("exec", "proxy", script))
        assert "db-1" in said("run", "api", f"host=db; {ask}")

        members.remove("api")
        assert uids(apply()) == before
        eventually(lambda: "db-1" not in said("exec", "api", f"host=db; {ask}"))
        assert "db-1" in said("exec", "proxy", f"host=db; {ask}")
    finally:
        cluster.request("DELETE", "/v1/namespaces/shop/jobs/migrate")
