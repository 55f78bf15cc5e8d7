"""Containers under `covey dev`."""

from covey.agent.drivers.docker.files import DockerFiles
from tests.support.docker.containers import SERVE, fetch
from tests.support.docker.engine import containers
from tests.support.waiting import eventually


def test_containers_go_at_shutdown_and_come_back(
    start_cluster, docker_socket, busybox_image, free_port
):
    cluster, port = start_cluster(nodes=1), free_port()
    task = {
        "image": busybox_image,
        "command": ["sh", "-c", SERVE(80)],
        "ports": {"http": {"host": port, "container": 80}},
    }
    cluster.apply("web", task=task, update={"minHealthy": "0s"})
    [first] = cluster.wait_healthy("web")
    assert eventually(lambda: fetch(port)) == "hello\n"
    [records] = cluster.directory.glob("**/docker/containers")
    label = f"covey.agent={DockerFiles(records.parents[1]).owner()}"
    assert len(containers(docker_socket, label)) == 1

    assert cluster.stop() == 0
    assert containers(docker_socket, label) == []
    assert cluster.processes() == []

    cluster.start()
    assert eventually(lambda: fetch(port), 90) == "hello\n"
    [old] = [t for t in cluster.tasks("web") if t["metadata"]["uid"] == first["metadata"]["uid"]]
    assert (old["status"]["state"], old["status"]["exitCode"]) == ("stopped", 143)
