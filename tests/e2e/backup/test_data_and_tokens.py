"""What a restore brings back and what it does not, from the command line."""

import json

import redis

from tests.support.backup.store import restore
from tests.support.waiting import eventually


def test_slots_return_to_their_data_and_revoked_things_stay_dead(start_cluster, tmp_path):
    cluster, file = start_cluster(nodes=3, node_timeout="6s"), tmp_path / "covey.backup"
    shown = tmp_path / "shown"
    shown.mkdir()

    def run(verb, name, replicas=1, volume="data"):
        """Each task adds a line to its volume, and shows all that the volume then holds."""
        out = f"{shown}/$COVEY_SERVICE-$COVEY_SLOT"
        script = f"echo $COVEY_NODE >> data/runs; cp data/runs {out}.; mv {out}. {out}; sleep 600"
        task = {"command": script, "volumes": [{"name": volume, "path": "data"}]}
        spec = {"replicas": replicas, "task": task, "update": {"minHealthy": "0s"}}
        document = {"apiVersion": "covey/v1", "kind": "Service", "metadata": {"name": name}}
        text = json.dumps(document | {"spec": spec})
        return cluster.covey(verb, "-f", "-", input=text, check=verb == "apply").stdout

    def runs(slot):
        eventually((shown / slot).exists, 60)
        lines = (shown / slot).read_text().split()
        (shown / slot).unlink()
        return lines

    def volumes():
        return {v["metadata"]["name"]: v["spec"] for v in cluster.get("/v1/volumes")["items"]}

    assert "New, empty volumes: db.data.1." in run("apply", "db")
    run("apply", "old")
    assert "kept, with their data" in cluster.covey("delete", "service", "old").stdout
    token = cluster.covey("token", "create", "ci", "--role", "viewer").stdout.strip()
    join_token = cluster.covey("node", "join-token").stdout
    cluster.covey("backup", file)

    cluster.covey("token", "revoke", "ci")
    assert "New, empty volumes: db.data.2." in cluster.covey("scale", "db", "2").stdout
    [home] = runs("db-2")
    run("apply", "scratch")
    cluster.covey("delete", "service", "scratch")
    for name in ("old.data.1", "scratch.data.1"):
        cluster.covey("delete", "volume", name)
    eventually(lambda: len(list(cluster.directory.rglob("deleted-volumes/[!.]*"))) == 2)

    with redis.Redis.from_url(cluster.info["redis"]) as client:
        client.flushall()
    restored = restore(cluster.info["redis"], file)
    assert "Stored tokens are disabled, since they may have been revoked: ci." in restored.stderr
    eventually(lambda: cluster.covey("node", "cordon", home, check=False).returncode == 0, 60)
    cluster.apply(
        "db", **cluster.get("/v1/namespaces/default/services/db")["spec"] | {"replicas": 2}
    )
    waiting = f"Its volume is on {home}, which is cordoned"
    eventually(lambda: any(waiting in t["status"]["reason"] for t in cluster.tasks("db")), 60)
    cluster.covey("node", "uncordon", home)
    assert runs("db-2") == [home, home]
    assert len(runs("db-1")) == 1
    eventually(lambda: volumes().keys() == {"db.data.1", "db.data.2"})

    refused = cluster.http.get("/v1/whoami", headers={"Authorization": f"Bearer {token}"})
    assert refused.status_code == 401
    assert cluster.covey("node", "join-token").stdout != join_token

    renamed = run("plan", "db", 1, "files")
    assert "New, empty volumes" in renamed
    assert "db.files.1." in renamed
    assert f"not in use: db.data.1 on {volumes()['db.data.1']['node']}, db.data.2" in renamed
    cluster.covey("delete", "service", "db")
    assert f"db.data.2 on {home}." in run("apply", "db", 2).partition("reused")[2]

    drained = cluster.covey("node", "drain", home).stdout
    assert "db-2-" in drained.partition("will stop and cannot move")[2].partition("draining")[0]
    other = volumes()["db.data.1"]["node"]
    paced = cluster.covey("node", "drain", other, "--timeout", "1s", check=False)
    assert "update.parallelism lets 1 task of db be stopped" in paced.stdout + paced.stderr
    assert "of this name: db.data.2." in cluster.covey("delete", "node", home).stdout
