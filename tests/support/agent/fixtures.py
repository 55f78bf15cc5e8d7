import pytest

from covey.agent.drivers.docker.shutdown import remove_containers
from covey.agent.drivers.process.runner.control import stop_runner
from tests.support.agent.node import Node


@pytest.fixture
def idle_node(tmp_path):
    # Longer than any Unix socket's address.
    node = Node(tmp_path / ("long-name-" * 12))
    yield node
    stop_runner(node.directory)
    remove_containers(node.directory, lambda: True)


@pytest.fixture
async def node(idle_node):
    await idle_node.start()
    yield idle_node
    await idle_node.stop()
