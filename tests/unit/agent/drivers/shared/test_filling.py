"""When a shared volume still takes an image's files, and how they join what is there."""

import pytest

from covey.agent.drivers.shared.filling import is_unfilled, move_in


@pytest.fixture
def volume(tmp_path):
    (tmp_path / "v1").mkdir()
    return tmp_path / "v1"


def test_placeholders_stop_counting_as_nothing_once_there_has_been_data(volume):
    assert is_unfilled(volume)
    (volume / "a/b").mkdir(parents=True)
    (volume / "a/file").touch()
    assert is_unfilled(volume)
    (volume / "a/file").write_text("data")
    assert not is_unfilled(volume)
    (volume / "a/file").unlink()
    assert not is_unfilled(volume)


def test_directories_merge_and_what_is_there_stays(volume, tmp_path):
    draft, outside = tmp_path / "draft", tmp_path / "outside"
    for path in ("dir/new", "dir/old", "link/new"):
        (draft / path).parent.mkdir(parents=True, exist_ok=True)
        (draft / path).write_text("image")
    outside.mkdir()
    (volume / "link").symlink_to(outside)
    (volume / "dir").mkdir()
    (volume / "dir/old").write_text("task")
    mounted = (volume / "dir").stat().st_ino
    move_in(draft, volume)
    assert [(volume / "dir" / name).read_text() for name in ("new", "old")] == ["image", "task"]
    assert (volume / "dir").stat().st_ino == mounted
    assert not any(outside.iterdir())
