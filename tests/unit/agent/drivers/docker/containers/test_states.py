"""What the Engine's errors mean for a task."""

import errno

import pytest

from covey.agent.drivers.docker.containers.states import cause_of
from covey.agent.drivers.docker.engine.api import Refused
from covey.agent.drivers.docker.images.pull import PullFailed
from covey.schemas.objects.task import Cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (
            PullFailed("cannot pull web: write /var/lib/docker/x: no space left on device"),
            Cause.NODE,
        ),
        (Refused(500, "mkdir /var/lib/docker/x: disk quota exceeded"), Cause.NODE),
        (OSError(errno.ENOSPC, "No space left on device"), Cause.NODE),
        (PullFailed("cannot pull web: manifest unknown"), Cause.PULL),
        (Refused(400, "invalid mount config"), None),
    ],
)
def test_a_node_s_faults_are_told_from_a_version_s(error, cause):
    assert cause_of(error) is cause
