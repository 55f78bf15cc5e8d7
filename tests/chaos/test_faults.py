"""The faults are the ones promised, and the cuts really cut."""

import socket
from contextlib import closing, suppress
from itertools import combinations

import pytest

from tests.chaos.links import Links
from tests.chaos.schedule import CONTROLLERS, CUTS, EXPOSED, Timing, schedule


def test_a_seed_gives_one_schedule_which_hits_everything_in_every_way():
    faults = schedule(500, 1, Timing())
    assert len(faults) == 500
    assert faults == schedule(500, 1, Timing()) != schedule(500, 2, Timing())
    injected = {(fault.role, "cut" if fault.action in CUTS else fault.action) for fault in faults}
    clients = ("api", *CONTROLLERS)
    processes = (*clients, "redis", "nats", "agent", "runner")
    assert injected == {(role, "cut") for role in (*clients, "link")} | {
        (role, action) for role in processes for action in ("kill", "freeze")
    }
    assert {fault.node for fault in faults} == {None, *EXPOSED}
    on_nodes = [fault for fault in faults if fault.role in ("agent", "runner")]
    for old, new in combinations(on_nodes, 2):
        assert old.node != new.node or old.at + old.seconds < new.at


def test_a_stalled_link_delivers_late_and_a_severed_one_hangs_up(free_port):
    with socket.create_server(("127.0.0.1", 0)) as server, closing(Links()) as links:
        link = links.open(free_port(), to=server.getsockname()[1])
        with (
            socket.create_connection(("127.0.0.1", link.port), 60) as near,
            server.accept()[0] as far,
        ):
            link.set("stall")
            near.sendall(b"x")
            far.settimeout(0.2)
            with pytest.raises(TimeoutError):
                far.recv(1)
            link.set("open")
            far.settimeout(60)
            assert far.recv(1) == b"x"
            link.set("sever")
            with suppress(ConnectionResetError):
                assert near.recv(1) == b""
