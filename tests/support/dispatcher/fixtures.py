import pytest

from covey.controllers.dispatcher import session_manager
from tests.simulation.clock import Clock
from tests.simulation.dispatching import Postbox
from tests.support.dispatcher.plane import Plane


@pytest.fixture
def start_plane(monkeypatch):
    def start(nodes, seed=0):
        clock, postbox = Clock(seed), Postbox()
        monkeypatch.setattr(session_manager, "Channel", lambda *keys: postbox)
        return Plane(clock, postbox, nodes)

    return start
