"""`fence`: two tasks of one slot never run at once, and each has a higher epoch than the last.

The tasks ignore SIGTERM, so a replacement that did not wait out the grace would overlap.
"""

import os
import signal

import pytest

from tests.support.partition.cluster import FENCE, HOME, started
from tests.support.partition.remote import RemoteNode

# A test here may start a cluster and five more agents, which is slow on a loaded machine.
pytestmark = pytest.mark.timeout(360)

_GRACE = 4
_FAULTS = {
    "agent-frozen": RemoteNode.freeze_agent,
    "agent-killed": RemoteNode.kill_agent,
    "runner-frozen": RemoteNode.freeze_runner,
    "runner-killed": RemoteNode.kill_runner,
}


def assert_moved_home_without_overlap(witnesses):
    for witness in witnesses:
        witness.wait_running(on=HOME)
        witness.assert_one_at_a_time()
        witness.wait_status(health="healthy", ready=1, contested=0)


def test_no_overlap_in_a_partition_even_without_the_agent_or_the_runner(
    join_remotes, cluster, deploy
):
    names = ["only-cut", *_FAULTS]
    nodes = dict(zip(names, join_remotes(cluster, len(names)), strict=True))
    witnesses = [
        deploy(cluster, name, on=node.name, grace=_GRACE, disconnect=FENCE)
        for name, node in nodes.items()
    ]
    started(*witnesses)

    for node in nodes.values():
        node.link.cut()
    for name, fault in _FAULTS.items():
        fault(nodes[name])
    for witness in witnesses:
        witness.allow(HOME)
    assert_moved_home_without_overlap(witnesses)

    for node in nodes.values():
        node.recover()
    for node in nodes.values():
        node.wait_until("ready")
    assert_moved_home_without_overlap(witnesses)


def test_no_command_ends_the_fence_of_a_cut_off_task_early(join_remotes, cluster, deploy):
    plain, drained, deleted = join_remotes(cluster, 3)
    places = {"updated": plain, "recreated": plain, "drained": drained, "deleted": deleted}
    witnesses = {
        name: deploy(cluster, name, on=node.name, grace=_GRACE, disconnect=FENCE)
        for name, node in places.items()
    }
    started(*witnesses.values())

    for node in (plain, drained, deleted):
        node.link.cut()
    for witness in witnesses.values():
        witness.allow(HOME)
    witnesses["updated"].apply(RELEASE="2")
    cluster.delete("recreated")
    witnesses["recreated"].apply()
    cluster.covey("node", "drain", drained.name, "--detach")
    deleted.wait_until("down")
    cluster.covey("delete", "node", deleted.name)
    assert_moved_home_without_overlap(witnesses.values())


def test_no_overlap_across_a_crash_an_update_a_recreation_and_a_drain(remote, cluster, deploy):
    ledger = deploy(cluster, "ledger", on=remote.name, grace=2, disconnect=FENCE)
    [copy] = started(ledger)

    os.kill(copy.pid, signal.SIGKILL)
    copy = ledger.wait_running(after=copy)
    started(ledger)

    ledger.apply(RELEASE="2")
    copy = ledger.wait_running(after=copy)

    cluster.delete("ledger")
    ledger.apply()
    ledger.wait_running(after=copy)

    ledger.allow(HOME)
    cluster.covey("node", "drain", remote.name)
    assert_moved_home_without_overlap([ledger])
    assert len(ledger.copies()) >= 5
