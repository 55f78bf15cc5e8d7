from contextlib import ExitStack, closing

import pytest

from tests.support.cluster import show_logs_on_failure
from tests.support.failover.plane import Plane
from tests.support.failover.servers import Redises


@pytest.fixture
def stack(free_port):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_redises(stack, tmp_path_factory, free_port):
    return lambda **options: Redises(stack, tmp_path_factory.mktemp("redis"), free_port, **options)


@pytest.fixture
def start_plane(request, stack, tmp_path_factory, free_port):
    def start(agent_nats, **settings):
        plane = Plane(tmp_path_factory.mktemp("plane") / "covey", free_port(), **settings)
        show_logs_on_failure(request, plane)
        return stack.enter_context(closing(plane)).start(agent_nats)

    return start
