import tempfile
from pathlib import Path

import pytest

from tests.support.agent.fixtures import idle_node, node
from tests.support.drivers.rig import opened

__all__ = ["idle_node", "node"]


@pytest.fixture
async def rig(tmp_path, docker_socket, busybox_image):
    async with opened(tmp_path / "agent", docker_socket, busybox_image) as rig:
        yield rig


@pytest.fixture
def short_path():
    with tempfile.TemporaryDirectory(prefix="covey-") as directory:
        yield Path(directory)
