"""Faults that other orchestrators have shipped, planted here to show that the checks see them."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch

from covey.controllers import cron
from covey.controllers.allocator import controller as allocator
from covey.controllers.allocator.pools import Pool
from covey.controllers.dispatcher import assignments, leader, node_down, start_gate
from covey.controllers.dispatcher.network_table import NetworkTable
from covey.controllers.dispatcher.receipts import Recovery
from covey.controllers.domain import dependencies
from covey.controllers.domain.jobs import edits
from covey.controllers.domain.regions import coordination
from covey.controllers.domain.rollouts import gate
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.job_orchestrator import begin, run
from covey.controllers.job_orchestrator.slots import Slots
from covey.controllers.orchestration.service_slot import ServiceSlot
from covey.controllers.orchestration.slot import SlotEditor
from covey.controllers.scheduler import place
from covey.controllers.scheduler.shared_volumes import SharedVolumes
from covey.schemas import Deployment, Job, Run, RunState, Task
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


@contextmanager
def _no_doubt():
    """A rewound store starts a slot again without waiting to hear from the nodes."""
    answered = SimpleNamespace(awaited=(), listening=False)
    with (
        patch.object(start_gate, "doubt_about", lambda *args: None),
        patch.object(run, "current_call", lambda *args: answered),
    ):
        yield


def _not_adopted():
    """A running task that the store forgot is stopped, as a service's is."""
    store = Recovery._store
    return patch.object(Recovery, "_store", lambda self, r: bool(r.final) and store(self, r))


def _catches_up():
    """A schedule that is resumed fires for the time that it was paused."""

    def planted(job, paused, decision, moment):
        return decision.update(job, control=replace(job.control, paused=paused))

    return patch.object(edits, "set_paused", planted)


def _fires_twice():
    """A firing's run is named at random, so a rewound store makes a second."""
    new_run = cron.new_run
    return patch.object(
        cron, "new_run", lambda job, moment, _, **spec: new_run(job, moment, **spec)
    )


def _sleeps_on():
    """A firing that passes while cron has no leader is dropped."""
    reconcile = cron.Cron.reconcile

    def planted(self, view, key, moment):
        decision = reconcile(self, view, key, moment)
        decision.changes = [
            change
            for change in decision.changes
            if not (isinstance(change.new, Run) and change.new.spec.due < moment.term_began)
        ]
        return decision

    return patch.object(cron.Cron, "reconcile", planted)


def _stopped_is_done():
    """A task that was stopped, and so exited with 0, has succeeded."""
    follow = Slots._follow_retired

    def planted(self, task):
        follow(self, task)
        if task.status.exit_code == 0:
            self.record(task.slot, RunState.SUCCEEDED)

    return patch.object(Slots, "_follow_retired", planted)


def _lost_is_failed():
    """A slot whose node was lost has failed, whatever the node says later."""
    record = Slots.record

    def planted(self, slot, state, *args, **details):
        if self.outcomes.get(slot) is not RunState.FAILED:
            state = RunState.FAILED if state is RunState.UNKNOWN else state
            record(self, slot, state, *args, **details)

    return patch.object(Slots, "record", planted)


def _ahead_of_its_hook():
    """An empty slot gets the new version while its hook still runs."""
    return patch.object(ServiceState, "may_run", lambda self, version: True)


def _hook_on_restart():
    """A restart makes a new version, and so runs the hook."""
    needs_hook = gate._needs_hook

    def planted(version, released, options):
        return needs_hook(version, None if options.restart else released, options)

    return patch.object(gate, "_needs_hook", planted)


def _overlapping():
    """A queued run does not wait for the one ahead of it."""
    return patch.object(begin, "run_ahead", lambda view, run: None)


@contextmanager
def _out_of_order():
    """Only services are waited for, and a job counts as completed."""
    offers = dependencies._offers
    with (
        patch.object(dependencies, "_run_outcome", lambda view, job: None),
        patch.object(
            dependencies, "_offers", lambda o: ("completed",) * isinstance(o, Job) or offers(o)
        ),
    ):
        yield


def _second_home():
    """A rewound store does not wait for the nodes' volumes."""
    return patch.object(place, "roll_call_reason", lambda *arguments: None)


def _hasty_rename():
    """A new service does not wait for the tasks of a deleted one."""
    return patch.object(SharedVolumes, "wait_for_deleted", None)


PLANTED_IN_JOBS = {
    "no-doubt": (_no_doubt, invariants.ONCE),
    "not-adopted": (_not_adopted, invariants.ADOPTED),
    "catches-up": (_catches_up, invariants.FIRING),
    "fires-twice": (_fires_twice, invariants.FIRING),
    "sleeps-on": (_sleeps_on, invariants.FIRING),
    "stopped-is-done": (_stopped_is_done, invariants.OUTCOME),
    "lost-is-failed": (_lost_is_failed, invariants.OUTCOME),
    "ahead-of-its-hook": (_ahead_of_its_hook, invariants.HOOK),
    "hook-on-restart": (_hook_on_restart, invariants.HOOK),
    "overlapping": (_overlapping, invariants.OVERLAP),
    "out-of-order": (_out_of_order, invariants.ORDER),
}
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
    "second-home": (_second_home, invariants.HOME),
    "hasty-rename": (_hasty_rename, invariants.RENAMED),
    "leaked": (_leaked, invariants.LEAKS),
    "stale-entries": (_stale_entries, invariants.TABLE),
}
"""Each with the invariant that it violates."""
