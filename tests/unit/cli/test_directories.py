"""Directories on this machine, as values."""

import os
import random

import pytest

from covey.cli.directories import pack_directory
from covey.schemas.archive import MAX_ENTRIES, Entry, unpack


def test_only_names_contents_and_being_executable_count(tmp_path):
    def packed(folder, names, mask):
        (folder := tmp_path / folder).mkdir()
        (folder / "empty").mkdir(mode=0o777 & ~mask)
        for name in names:
            (folder / name).write_text(name)
            (folder / name).chmod((0o4777 if name == "run" else 0o666) & ~mask)
            os.utime(folder / name, (mask, mask))
        return pack_directory(folder)

    value = packed("one", ["run", ".env"], 0o002)
    assert value == packed("two", [".env", "run"], 0o077)
    assert unpack(value) == [Entry(".env", b".env"), Entry("empty"), Entry("run", b"run", True)]


def test_a_link_within_the_directory_becomes_a_copy(tmp_path):
    (top := tmp_path / "real").mkdir()
    (top / "available").mkdir()
    (top / "available/site").write_text("x")
    (top / "enabled").symlink_to("available")
    (top / "site").symlink_to(top / "enabled/site")
    (tmp_path / "link").symlink_to(top)
    files = {path: text for path, text, _ in unpack(pack_directory(tmp_path / "link")) if text}
    assert files == dict.fromkeys(["available/site", "enabled/site", "site"], b"x")


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("../../beside", "is outside the directory"),
        ("gone", "does not exist"),
        ("link", "does not exist"),
        ("..", "leads back"),
    ],
)
def test_any_other_link_is_refused(tmp_path, target, problem):
    (tmp_path / "beside").write_text("private")
    (tmp_path / "top/sub").mkdir(parents=True)
    (tmp_path / "top/sub/link").symlink_to(target)
    with pytest.raises(ValueError, match=f"top/sub/link is a link to .*, which {problem}"):
        pack_directory(tmp_path / "top")


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"cannot read .*gone: No such file"):
        pack_directory(tmp_path / "gone")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe is a socket, a pipe or a device"):
        pack_directory(tmp_path)


def test_each_limit_has_its_message(tmp_path):
    (tmp_path / "a").write_bytes(random.Random(1).randbytes(510 * 1024))
    with pytest.raises(
        ValueError, match=r"is 51\dKi when compressed, and the limit is 500Ki; name"
    ):
        pack_directory(tmp_path)
    os.truncate(tmp_path / "a", 2**36)
    with pytest.raises(ValueError, match="more than 8Mi"):
        pack_directory(tmp_path)
    (tmp_path / "a").unlink()
    for number in range(MAX_ENTRIES + 1):
        (tmp_path / str(number)).touch()
    with pytest.raises(ValueError, match="more than 1,000 files and directories"):
        pack_directory(tmp_path)
