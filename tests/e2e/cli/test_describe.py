"""What `covey describe` says of containers."""

import re

from tests.support.cli.command import manifest
from tests.support.docker.engine import built_image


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
