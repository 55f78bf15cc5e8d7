"""What runs may reach. It is the same on both back ends."""

import json


def check_runs_connect_as_their_job_or_service(cluster, image, serve, ask):
    """`ask` is a shell command that tries `$host` once, and prints its host name."""

    def manifest(kind, name, command, node="node-1", namespace="default", task=None, **spec):
        spec["task"] = {"image": image, "command": command, "stop": {"grace": "0s"}} | (task or {})
        spec["placement"] = {"constraints": [f"node.name == {node}"]}
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": "covey/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def asking(*hosts):
        return ["sh", "-c", f"for host; do {ask}; done", "sh", *hosts]

    def run(*arguments):
        return cluster.covey("run", *arguments, check=False)

    quick, after_db = {"minHealthy": "0s"}, {"db": "ready"}
    db = {
        "network": {"allowFrom": ["web", "report", "ops/backup"]},
        "ports": {"sql": {"container": 80}},
        "check": {"tcp": True, "interval": "200ms"},
    }
    hooked = quick | {"before": {"command": asking("db")}}
    manifests = [
        manifest("Service", "db", serve, "node-2", task=db, update=quick),
        manifest("Service", "web", serve, update=hooked, dependsOn=after_db),
        manifest(
            "Job",
            "report",
            asking("db"),
            task={"init": [{"command": asking("db")}]},
            dependsOn=after_db,
        ),
        manifest("Job", "other", asking("web", "db"), trigger="manual"),
        manifest("Job", "backup", asking("db.default.covey"), namespace="ops", trigger="manual"),
    ]
    try:
        # The hook and the first job each have one try, as soon as the database is ready.
        cluster.covey("apply", "-f", "-", input="\n---\n".join(map(json.dumps, manifests)))
        assert "db-1" in run("backup", "-n", "ops").stdout
        said = run("other").stdout
        assert "web-1" in said and "db-1" not in said
        # A one-off finds its service's own task by every name, and never itself.
        assert run("db", "--", *asking("db", "db-1", "tasks.db")).stdout.count("db-1") == 3
    finally:
        for job in cluster.get("/v1/jobs")["items"]:
            path = "/v1/namespaces/{namespace}/jobs/{name}".format(**job["metadata"])
            cluster.request("DELETE", path)
