import pytest

from covey.controllers.dispatcher import session_manager
from tests.support.dispatcher.plane import Plane
from tests.support.simulation.clock import Clock
from tests.support.simulation.dispatcher import FakeChannel


@pytest.fixture
def start_plane(monkeypatch):
    def start(nodes, seed=0):
        clock, channel = Clock(seed), FakeChannel()
        monkeypatch.setattr(session_manager, "Channel", lambda *keys: channel)
        return Plane(clock, channel, nodes)

    return start
