from contextlib import suppress

import httpx2

from covey.agent.drivers.docker.files import DockerFiles
from tests.support.docker.engine import containers

SERVE = "echo hello > /tmp/index.html; exec httpd -f -h /tmp -p {}".format


def containers_of(rig):
    return containers(rig.socket, f"covey.agent={DockerFiles(rig.directory).owner()}")


def fetch(port):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"http://127.0.0.1:{port}", trust_env=False).text
