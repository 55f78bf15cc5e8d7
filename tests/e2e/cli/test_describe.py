"""What `covey describe` and the tables say of containers and of staged tasks."""

import re

from covey.cli.output.tables import TableContext
from covey.schemas import Node
from tests.support.cli.fixtures import manifest
from tests.support.docker.engine import built_image
from tests.support.world import World


def test_a_container_is_shown_with_its_build_address_and_unkept_volumes(
    covey, cluster, docker_socket
):
    with built_image(docker_socket, "VOLUME /scratch") as image:
        ports = {"http": {"container": 80, "address": "127.0.0.5"}}
        web = manifest(task={"image": image, "ports": ports, "stop": {"grace": "1s"}})
        assert covey("apply", "-f", "-", input=web).code == 0
        [task] = cluster.running("web")
        build = task["status"]["images"][image]
        for subject in (("service", "web"), ("task", task["metadata"]["name"])):
            text = covey("describe", *subject).out
            assert re.search(f"\nPinned to: +{build}\n", text)
            assert "VOLUME /scratch is not kept" in text
            assert f"127.0.0.5:{task['placement']['ports']['http']}" in text
        cluster.delete_services()


def test_a_staged_task_and_the_one_that_it_replaces_reserve_the_larger_of_their_needs():
    world = World(nodes=1)
    world.deploy(command="linger", task={"resources": {"memory": "5Gi"}})
    world.apply(command="new", task={"resources": {"memory": "6Gi"}})
    assert [task.staged for task in world.tasks() if task.placement] == [False, True]
    node = world.view.get(Node, "node-1")
    assert TableContext(tasks=world.tasks()).reserved(node)["memory"] == "6Gi/8Gi"
