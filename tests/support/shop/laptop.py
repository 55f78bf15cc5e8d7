"""A developer's machine, made of namespaces, whose own Engine has the example's images."""

from contextlib import closing

import pytest

from tests.support.cluster.dev import show_logs_on_failure
from tests.support.network.machine import Lan, why_unavailable
from tests.support.network.node import DockerMachine
from tests.support.shop.images import PROGRAMS, load_images


@pytest.fixture
def laptop(request):
    if reason := why_unavailable("iptables", "nft", *PROGRAMS):
        pytest.skip(reason)
    with closing(Lan()) as lan:
        show_logs_on_failure(request, lan)
        machine = DockerMachine(lan, "laptop", "192.0.2.11").power_on()
        machine.start_engine()
        load_images([machine])
        yield machine
