import pytest

from covey.controllers.dispatcher import session_manager
from tests.support.dispatcher.plane import Plane
from tests.support.simulation.clock import Clock
from tests.support.simulation.dispatcher import Postbox


@pytest.fixture
def start_plane(monkeypatch):
    def start(nodes, seed=0):
        clock, postbox = Clock(seed), Postbox()
        monkeypatch.setattr(session_manager, "Channel", lambda *keys: postbox)
        return Plane(clock, postbox, nodes)

    return start
