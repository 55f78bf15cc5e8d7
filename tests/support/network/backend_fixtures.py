"""Fixtures of the meshes in backend.py."""

from contextlib import closing, contextmanager

import pytest

from tests.support.network.backend import PROGRAMS, Mesh
from tests.support.network.machine import why_unavailable


@contextmanager
def _mesh():
    if reason := why_unavailable(*PROGRAMS):
        pytest.skip(reason)
    with closing(Mesh()) as made:
        try:
            yield made
        finally:
            print(made.log_tails())


@pytest.fixture
def new_mesh():
    """Call its `start`."""
    with _mesh() as made:
        yield made


def harden(node):
    """A host firewall as ufw sets it up, and each kind of reverse-path filter in turn."""
    variant = "iptables-legacy" if node.name == "node-2" else "iptables-nft"
    node.sh(f"""
        echo {int(node.name[-1]) % 3} >/proc/sys/net/ipv4/conf/all/rp_filter
        {variant} -P INPUT DROP
        {variant} -P FORWARD DROP
        {variant} -A INPUT -i lo -j ACCEPT
        {variant} -A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
        {variant} -A INPUT -p udp --dport 7710 -j ACCEPT
        {variant} -A INPUT -p tcp --dport 22 -j ACCEPT
    """)


@pytest.fixture(scope="module", params=["encrypted", "plain"])
def mesh(request):
    """Three nodes with host firewalls, which a file's tests share."""
    with _mesh() as made:
        yield made.start(3, harden, encrypted=request.param == "encrypted")
