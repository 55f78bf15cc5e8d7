import pytest

from covey.client import Client


@pytest.fixture(params=["process", "docker"])
def program(request):
    """Makes the part of a manifest that runs a shell script, with each driver in turn."""
    image = request.param == "docker" and request.getfixturevalue("busybox_image")

    def make(script="exec sleep 600", **fields):
        return {"command": ["sh", "-c", script]} | ({"image": image} if image else {}) | fields

    return make


@pytest.fixture
async def client(cluster):
    async with Client(cluster.url, cluster.token, timeout=90) as connected:
        yield connected


def deploy(cluster, task, name="web", **spec):
    """Returns the name of its first running task."""
    cluster.apply(name, task=task, update={"minHealthy": "0s"}, **spec)
    return cluster.wait_healthy(name)[0]["metadata"]["name"]
