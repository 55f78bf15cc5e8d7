"""What is said of a service's volumes when it changes."""

import pytest

from covey.controllers.domain.volumes.slots import new_volume
from covey.schemas.manifest.volume_changes import volume_changes
from covey.schemas.objects.volume import VolumeSpec
from tests.support.objects import START, manifest

STORED = [
    new_volume(VolumeSpec(service="db", slot=slot, name="data", node="n"), "default", "u", START)
    for slot in (2, 1)
]
BOTH = ["db.data.1", "db.data.2"]


def spec(replicas, name="data", **more):
    volumes = [{"name": name, "path": "data"}] if name else []
    return manifest(replicas=replicas, task={"volumes": volumes}, **more).spec


@pytest.mark.parametrize(
    ("before", "after", "new", "reused", "kept"),
    [
        (spec(2), None, [], [], BOTH),
        (spec(0), None, [], [], BOTH),
        (None, spec(1), [], ["db.data.1"], ["db.data.2"]),
        (spec(2), spec(1), [], [], ["db.data.2"]),
        (spec(1), spec(3), ["db.data.3"], ["db.data.2"], []),
        (spec(2), spec(1, "files"), ["db.files.1"], [], BOTH),
        (spec(2), spec(2, None), [], [], BOTH),
        (None, spec(None, mode="global"), ["db.data.n"], [], BOTH),
    ],
    ids=["delete", "idle", "recreate", "down", "up", "rename", "drop", "global"],
)
def test_each_volume_is_new_reused_or_kept(before, after, new, reused, kept):
    found = volume_changes("db", before, after, STORED, ((), ["n"]))
    assert (list(found.new), list(found.reused), list(found.kept)) == (new, reused, kept)


@pytest.mark.parametrize("replicas", [1, 2, 3])
def test_a_change_that_leaves_them_alone_says_nothing(replicas):
    assert volume_changes("db", spec(replicas), spec(replicas), STORED) is None
