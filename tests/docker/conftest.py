import pytest

from tests.drivers.rig import opened


@pytest.fixture
async def rig(tmp_path, docker_socket, busybox_image):
    async with opened(tmp_path / "agent", docker_socket, busybox_image) as rig:
        yield rig
