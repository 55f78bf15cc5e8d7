"""The files and volumes that a program is given."""

import errno
import stat
from pathlib import Path

import pytest

from covey.agent.drivers.base import Unstartable
from covey.agent.tasks import mounts
from covey.agent.tasks.mounts import Mounts
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.volume_use import VolumeUse
from covey.schemas.objects.task import Cause, VolumeHold
from covey.schemas.protocol import Assignment

SECRETS = {"secret/key": b"k", "config/motd": b"m"}


def assignment(**volumes):
    names = {"uid": "t", "name": "t", "namespace": "default", "service": "db", "spec_key": "k"}
    return Assignment(**names, slot=1, epoch=1, version=1, run=True, volumes=volumes)


def test_planning_mounts_makes_nothing_and_finds_missing_data(tmp_path):
    program = Program(
        volumes=(VolumeUse(name="data", path="d"),), secrets=(ContentUse(name="key", file="k"),)
    )
    given, fresh = Mounts(tmp_path), assignment(data=VolumeHold(uid="v"))
    planned = given.planned(fresh, program)
    with pytest.raises(Unstartable, match="is missing"):
        given.planned(assignment(data=VolumeHold(uid="v", used=True)), program)
    assert not list(tmp_path.iterdir())
    assert given.make(fresh, program, SECRETS) == planned


@pytest.mark.parametrize("image", [None, "busybox"])
def test_each_program_has_its_own_copy_of_a_file_with_its_own_mode(tmp_path, image):
    secrets = (ContentUse(name="key", file="a"), ContentUse(name="key", file="b", mode=0o640))
    program = Program(image=image, secrets=secrets, configs=(ContentUse(name="motd", file="c"),))
    main, side = (
        [mount.source for mount in Mounts(tmp_path).make(assignment(), program, SECRETS, part)]
        for part in (None, "side")
    )
    assert [stat.S_IMODE(path.stat().st_mode) for path in main] == [0o400, 0o640, 0o444]
    assert len({*main, *side}) == 6


def test_a_full_disk_is_the_nodes_fault(tmp_path, monkeypatch):
    def full(path: Path, *_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(mounts, "write_copy", full)
    program = Program(secrets=(ContentUse(name="key", file="k"),))
    with pytest.raises(Unstartable, match="private: No space left") as raised:
        Mounts(tmp_path).make(assignment(), program, SECRETS)
    assert raised.value.cause is Cause.NODE
