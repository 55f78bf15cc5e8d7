"""When a disk counts as full."""

from types import SimpleNamespace

import pytest

from covey.agent.node.disk import shortage

GI = 1024**3


def usage(total, free, inodes=(0, 0)):
    blocks = {"f_frsize": 4096, "f_blocks": total // 4096, "f_bavail": free // 4096}
    return SimpleNamespace(**blocks, f_files=inodes[0], f_favail=inodes[1])


@pytest.mark.parametrize(
    ("disk", "closes", "stays_closed"),
    [
        (usage(4000 * GI, 20 * GI), False, False),
        (usage(4000 * GI, GI * 3 // 4), False, True),
        (usage(4000 * GI, GI // 4), True, True),
        (usage(GI, GI // 10), False, False),
        (usage(GI, GI, inodes=(10**8, 10**5)), False, False),
        (usage(GI, GI, inodes=(10**8, 100)), True, True),
        (usage(0, 0), False, False),
    ],
)
def test_the_threshold(disk, closes, stays_closed):
    assert bool(shortage(disk, closed=False)) == closes
    assert bool(shortage(disk, closed=True)) == stays_closed
