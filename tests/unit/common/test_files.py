"""Replacing a file atomically."""

import os
import subprocess
import sys

from covey.common.files import replace_file

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from covey.common.files import replace_file
os.fsync = lambda _: os._exit(9)
replace_file(pathlib.Path(sys.argv[1]), b"new", sync=True)
"""


def test_writers_that_were_killed_leave_nothing_after_the_next_write(tmp_path):
    replace_file(path := tmp_path / "leases", b"old")
    for _ in range(2):
        assert subprocess.call([sys.executable, "-P", "-c", KILLED_WHILE_WRITING, path]) == 9
    assert path.read_bytes() == b"old"
    assert len(os.listdir(tmp_path)) == 2

    replace_file(path, b"newest")
    assert (os.listdir(tmp_path), path.read_bytes()) == (["leases"], b"newest")
