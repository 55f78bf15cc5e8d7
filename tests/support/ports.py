"""Loopback ports that parallel tests do not share."""

from contextlib import closing

import pytest

from covey.cli.dev.ports import Ports


@pytest.fixture
def free_port():
    """Each call gives a loopback TCP port that no other test or cluster gets during this test."""
    with closing(Ports()) as ports:
        yield ports.pick
