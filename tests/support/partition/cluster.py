"""A cluster that notices silence soon, and the remote nodes that join it."""

import itertools
from contextlib import ExitStack, closing

import pytest

from tests.support.cluster.dev import Cluster
from tests.support.partition.network import why_unavailable
from tests.support.partition.remote import RemoteNode
from tests.support.partition.witness import Witness

HOME = "node-1"
"""The node on the control plane's side of every partition."""
NODE_TIMEOUT = "5s"
FENCE = {"policy": "fence", "after": "8s"}
"""Longer than the node timeout, so a replacement that waited only for `down` would overlap."""

_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    """Here, `cluster` has one node of its own and notices silence soon."""
    directory = tmp_path_factory.mktemp("partition") / "dev"
    with closing(Cluster(directory, nodes=1, node_timeout=NODE_TIMEOUT)) as cluster:
        yield cluster.start()


@pytest.fixture
def can_partition():
    if reason := why_unavailable():
        pytest.skip(reason)


@pytest.fixture
def join_remotes(can_partition, cluster, new_cluster):
    """Joins nodes to a cluster, each over its own link.

    It asks for both kinds of cluster so that either is torn down after its nodes.
    """
    with ExitStack() as stack:

        def join(cluster, count):
            nodes = [
                stack.enter_context(closing(RemoteNode(cluster, f"remote-{next(_numbers)}")))
                for _ in range(count)
            ]
            for node in nodes:
                node.start_agent()
            stack.callback(_empty, cluster, nodes)
            for node in nodes:
                node.wait_until("ready")
            return nodes

        yield join


def _empty(cluster, nodes):
    """A lost task leaves the store only when its node is back."""
    for node in nodes:
        node.recover()
    cluster.delete_services()


@pytest.fixture
def remote(join_remotes, cluster):
    [node] = join_remotes(cluster, 1)
    return node


@pytest.fixture
def deploy(tmp_path):
    """Applies a `Witness` service of one replica, for now allowed only `on` that node."""

    def deploy(cluster, name, *, on, **options):
        witness = Witness(cluster, name, tmp_path / name, **options)
        witness.allow(on)
        witness.apply()
        return witness

    return deploy


def started(*witnesses):
    """Each one's running copy, once the cluster too knows that it runs."""
    for witness in witnesses:
        witness.wait_status(health="healthy", ready=1)
    return [witness.wait_running() for witness in witnesses]
