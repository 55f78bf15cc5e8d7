"""A guard against tests that put this machine itself on the mesh."""

import os
import socket
import subprocess

import pytest

from covey.agent.network.mesh.programs import locate

_LISTINGS = (("nft", "list", "tables"), ("iptables", "--wait", "--list-rules"))


def traces_of_the_mesh():
    """Covey's links, nftables tables and iptables rules in this network namespace."""
    found = {name for _, name in socket.if_nameindex() if name.startswith("covey")}
    for program, *arguments in _LISTINGS if os.geteuid() == 0 else ():
        if path := locate(program):
            listing = subprocess.run([path, *arguments], capture_output=True, text=True).stdout
            found |= {line for line in listing.splitlines() if "covey" in line}
    return found


@pytest.fixture(scope="session", autouse=True)
def own_network_is_untouched():
    before = traces_of_the_mesh()
    yield
    gained = sorted(traces_of_the_mesh() - before)
    assert not gained, (
        f"an agent has joined the mesh on this machine, and made {gained}; give it "
        "COVEY_NETWORK=engine, or run it in a namespace of tests/support/network"
    )
