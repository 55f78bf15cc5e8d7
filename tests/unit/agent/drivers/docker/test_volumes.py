"""Sorting an image's volumes, and filling a directory atomically."""

from pathlib import Path

import pytest

from covey.agent.drivers.base import Mount
from covey.agent.drivers.docker.volumes.mounts import sort_volumes
from covey.agent.drivers.docker.volumes.populate import staged


@pytest.fixture
def volume(rig):
    path = rig.directory / "volumes" / "v1"
    path.mkdir(parents=True)
    return path


def test_which_volumes_lie_under_a_mount():
    mounts = [Mount(source=Path("/v"), target=at) for at in ("/a", "/a/b/c", "/covey/task")]
    declared = ["/a/", "a/b", "/a/b/c/d", "/ab", "/", "/covey/task/x"]
    nested, loose = sort_volumes(declared, mounts)
    assert [(each.outer.target, str(each.relative)) for each in nested] == [
        ("/a", "b"),
        ("/a/b/c", "d"),
    ]
    assert loose == ["/", "/ab", "/covey/task/x"]


async def test_a_staged_directory_replaces_no_data_and_an_unfinished_one_nothing(tmp_path):
    (volume := tmp_path / "v").mkdir()
    (tmp_path / ".covey-draft-v~left").mkdir()
    with pytest.raises(EOFError):
        async with staged(volume) as staging:
            (staging / "half").touch()
            raise EOFError
    assert list(tmp_path.rglob("*")) == [volume]
    async with staged(volume) as staging:
        (staging / "seed").touch()
        (volume / "data").touch()
    assert list(tmp_path.rglob("*")) == [volume, volume / "data"]
