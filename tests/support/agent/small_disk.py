"""A small tmpfs that a test can fill."""

import os
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import pytest


@contextmanager
def small_disk_at(disk):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a tmpfs")
    disk.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=500", "-", disk], check=True)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, what="blocks"):
    with suppress(OSError):
        for number in count():
            with (disk / f"filler-{number}").open("ab", buffering=0) as file:
                while what == "blocks":
                    file.write(bytes(4096))


def empty(disk):
    for path in disk.glob("filler-*"):
        path.unlink()
