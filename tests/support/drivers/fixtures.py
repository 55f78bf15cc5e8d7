import pytest

from tests.support.drivers.rig import opened


@pytest.fixture(params=["process", "docker"])
def engine_and_image(request):
    names = ("docker_socket", "busybox_image") if request.param == "docker" else ()
    return [request.getfixturevalue(name) for name in names]


@pytest.fixture
async def rig(tmp_path, engine_and_image):
    async with opened(tmp_path / "agent", *engine_and_image) as rig:
        yield rig
