"""Faults that other orchestrators have shipped, planted here to show that the checks see them."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

from covey.controllers.allocator import controller as allocator
from covey.controllers.allocator.pools import Pool
from covey.controllers.dispatcher import assignments, leader, node_down
from covey.controllers.dispatcher.network_table import NetworkTable
from covey.controllers.domain.regions import coordination
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.orchestration.service_slot import ServiceSlot
from covey.controllers.orchestration.slot import SlotEditor
from covey.schemas import Deployment, Task
from covey.schemas.objects import claims
from covey.schemas.objects.kinds import OWNERSHIP
from tests.support.simulation import invariants


def _unsent():
    """The dispatcher ignores a change to a global task that leaves its spec as it was."""
    node_of = leader.node_of

    def planted(change):
        old, new = change
        is_global = isinstance(old, Task) and new and old.spec.node
        return None if is_global and old.spec is new.spec else node_of(change)

    return patch.object(leader, "node_of", planted)


def _dead_but_wanted():
    """A task that is given up on still reads "desired: running"."""
    retire = SlotEditor.retire

    def planted(self, task, because, **fields):
        if not fields.get("gave_up"):
            retire(self, task, because, **fields)

    return patch.object(SlotEditor, "retire", planted)


def _two_in_a_slot():
    """A cut-off node's fenced task is replaced without waiting for it to have ended."""
    orphaning = node_down._orphaning

    def planted(view, task, node, heard, now):
        return orphaning(view, task, node, replace(heard, silent_for=timedelta(days=1)), now)

    return patch.object(node_down, "_orphaning", planted)


@contextmanager
def _dropped_ports():
    """An in-place update rebuilds the placement without its ports, and the store allows that."""
    amend = SlotEditor.amend

    def planted(self, task, **fields):
        if fields.get("edited_at"):
            task = self.decision.update(task, placement=replace(task.placement, ports={}))
        amend(self, task, **fields)

    owners = OWNERSHIP[Task].handover[1]
    with patch.object(SlotEditor, "amend", planted), patch.dict(owners, placement=owners["spec"]):
        yield


def _waiting_regions():
    """With no `maxParallel`, regions wait for the first."""
    policy_of = coordination.policy_of

    def planted(plan):
        return replace(policy_of(plan), max_parallel=policy_of(plan).max_parallel or 1)

    return patch.object(coordination, "policy_of", planted)


def _stopped_too_soon():
    """An update stops the old task before it knows that the new one can start."""
    return patch.object(ServiceSlot, "replace_safely", ServiceSlot.replace)


def _blames_the_nodes():
    """When no node is heard, each is taken for dead."""
    return patch.object(node_down, "_has_live_peers", lambda view, node: False)


def _good_untried():
    """A deployment with no task to run makes its version a good one."""
    return patch.object(Deployment, "proved", property(lambda d: d.status.state == "successful"))


def _rerun():
    """A rollback starts the good version in every slot."""
    return patch.object(ServiceState, "is_spent", lambda *_: False)


def _moving_tag():
    """Each task resolves its image's tag anew."""
    return patch.object(assignments, "pins_of", lambda view, task: (None, False))


@contextmanager
def _given_twice():
    """A name gets its first choice even if that is taken, and the store allows that."""
    choose, claims_of = Pool.choose, claims.claims_of
    with (
        patch.object(Pool, "choose", lambda self, name, taken: choose(self, name, ())),
        patch.object(claims, "claims_of", lambda o: claims_of(o if type(o) is Task else None)),
    ):
        yield


def _leaked():
    """A deleted node or service keeps its address."""
    return patch.object(allocator, "_free_unused", lambda view, decision: None)


def _stale_entries():
    """A new session's table is added to the one that the node has."""
    since = NetworkTable.since
    return patch.object(NetworkTable, "since", lambda *args: replace(since(*args), whole=False))


PLANTED_IN_JOBS = {}
PLANTED_FAULTS = PLANTED_IN_JOBS | {
    "unsent": (_unsent, invariants.REACHES),
    "dead-but-wanted": (_dead_but_wanted, invariants.TRUTH),
    "two-in-a-slot": (_two_in_a_slot, invariants.SLOT),
    "dropped-ports": (_dropped_ports, invariants.IN_PLACE),
    "waiting-regions": (_waiting_regions, invariants.REGIONS),
    "stopped-too-soon": (_stopped_too_soon, invariants.KEPT),
    "blames-the-nodes": (_blames_the_nodes, invariants.SILENCE),
    "good-untried": (_good_untried, invariants.GOOD),
    "rerun": (_rerun, invariants.RERUN),
    "moving-tag": (_moving_tag, invariants.SAME),
    "given-twice": (_given_twice, invariants.UNIQUE),
    "leaked": (_leaked, invariants.LEAKS),
    "stale-entries": (_stale_entries, invariants.TABLE),
}
"""Each with the invariant that it violates."""
