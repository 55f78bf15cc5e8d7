"""A cluster with a node whose disk is full."""

from contextlib import closing

from tests.support.agent.small_disk import empty, fill, small_disk_at
from tests.support.waiting import eventually


def test_a_deployment_goes_round_a_full_node_whose_agent_has_restarted(new_cluster):
    cluster = new_cluster(nodes=2)

    def deploy(seconds):
        task = {"command": ["sleep", seconds]}
        cluster.apply("web", replicas=2, task=task, update={"minHealthy": "0s"})
        cluster.covey("rollout", "status", "web")
        return {each["placement"]["node"] for each in cluster.wait_healthy("web")}

    def conditions():
        return [each for node in cluster.nodes() for each in node["status"]["conditions"]]

    directory = cluster.directory / "regions/local/nodes/node-1"
    with small_disk_at(directory) as disk, closing(cluster):
        cluster.start()
        assert deploy("600") == {"node-1", "node-2"}
        fill(disk)
        (condition,) = eventually(conditions)
        assert condition["message"] in " ".join(cluster.covey("status", check=False).stdout.split())
        cluster.restart("agent/node-1")
        assert deploy("601") == {"node-2"}
        assert {each["status"]["state"] for each in cluster.tasks("web")} <= {"running", "stopped"}
        assert conditions() == [condition]
        empty(disk)
        eventually(lambda: not conditions())
