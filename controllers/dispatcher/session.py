"""The dispatcher's side of one session. No I/O: messages in, messages out."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from datetime import timedelta

from covey.bus.cache.view import View
from covey.controllers.dispatcher.assignments import Assignments, next_chunk
from covey.controllers.dispatcher.fencing import Fencing
from covey.controllers.dispatcher.secret_delivery import SecretCache, SecretDelivery
from covey.controllers.dispatcher.start_gate import StartGate
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.domain.template_specs import is_fenced, template_spec
from covey.controllers.runtime.decision import Moment
from covey.schemas.objects.network import NodeNetwork
from covey.schemas.objects.node import Condition, Tenure
from covey.schemas.objects.volume_inventory import Inventory
from covey.schemas.protocol import Assignment, NodeInfo, Report, RunReceipt, Sync, Update


@dataclass(slots=True, eq=False)
class Session:
    id: str
    node: str
    nonce: str
    public_key: str
    info: NodeInfo
    tenure: Tenure | None = None
    """None for an agent that awaits its upgrade."""
    was_refused: bool = False
    """Its agent had been refused as a second machine."""
    silence_before: timedelta = timedelta()
    """How long the node's leases had certainly gone unrenewed when the session began."""
    fence_times: dict[str, float] = field(default_factory=dict[str, float])
    """The `Update.fence_times` that its agent has."""
    volumes: Inventory | None = None
    """The volumes that the node listed when it joined."""
    conditions: tuple[Condition, ...] = ()
    network: NodeNetwork | None = None
    clone_condition: Condition | None = None
    """Set while a second machine is being refused."""
    serial: int = 0
    reports: dict[str, Report] = field(default_factory=dict[str, Report])
    """The agent's latest report on each task. The store is reconciled against it."""
    has_reported_all: bool = False
    """Whether `reports` has covered every task that the node had when the session began."""
    wants_receipts: bool = False
    receipts: dict[str, RunReceipt] = field(default_factory=dict[str, RunReceipt])
    """By task uid, those that the store has yet to account for."""
    last_recovery: Moment | None = None
    """That of the batch of decisions in which `receipts` were last looked at."""
    forgotten: int | None = None
    heartbeat_requested: bool = False
    acknowledged: dict[str, Assignment] = field(default_factory=dict[str, Assignment])
    applied: int = 0
    has_had_whole_set: bool = False
    in_flight: Update | None = None
    assignments: Assignments = field(init=False)
    delivery: SecretDelivery = field(init=False)

    def __post_init__(self) -> None:
        self.assignments = Assignments(self.node, self.info.prepares, self.tenure)
        self.delivery = SecretDelivery(self.node)

    def take_heartbeat(self, sync: Sync) -> bool:
        """Returns False, and changes nothing, for a heartbeat that was repeated or overtaken."""
        if sync.serial <= self.serial:
            return False
        self.serial, self.conditions, self.network = sync.serial, sync.conditions, sync.network
        update = self.in_flight
        if update and sync.applied == update.number:
            self.acknowledged.update((item.uid, item) for item in update.assigned)
            for uid in update.removed:
                del self.acknowledged[uid]
            self.delivery.acknowledge(update, self.acknowledged)
            if update.fence_times is not None:
                self.fence_times = update.fence_times
            self.applied, self.in_flight = update.number, None
            self.has_had_whole_set |= update.complete
        self.reports.update((report.uid, report) for report in sync.reports)
        if self.wants_receipts:
            self.receipts.update((each.assignment.uid, each) for each in sync.receipts)
            self.forgotten = sync.forgotten or self.forgotten
        self.has_reported_all |= not sync.more
        return True

    @property
    def has_given_receipts(self) -> bool:
        return self.wants_receipts and self.has_reported_all and not self.receipts

    def accounted_for(self, view: View) -> bool:
        """Whether it is certain that the node runs no task which the store does not know."""
        known = view.index(TasksByNode)[self.node]
        return self.has_reported_all and all(
            uid in known or report.state.finished for uid, report in self.reports.items()
        )

    def lease_awaits_set(self, view: View) -> bool:
        """An agent renews no fence lease in a session until it has had its whole set."""
        return not self.has_had_whole_set and any(
            not task.finished and is_fenced(template_spec(view, task))
            for task in view.index(TasksByNode)[self.node].values()
        )

    def next_update(
        self,
        view: View,
        fencing: Fencing,
        secrets: SecretCache,
        held_stops: Container[str] = (),
        gate: StartGate | None = None,
    ) -> Update | None:
        """The update to send now, if the node is behind and none is in flight."""
        # A whole set that lacks a task stops it, so those that the store has lost come first.
        if self.in_flight or not self.has_reported_all or (self.receipts and not self.applied):
            return None
        wanted = self.assignments.current(view, self.reports, fencing, held_stops, gate)
        for uid in self.reports.keys() - wanted.keys():
            if self.reports[uid].state.finished:
                del self.reports[uid]
        number = self.applied + 1
        tasks = next_chunk(view, wanted, self.acknowledged, self.id, number)
        update = tasks or Update(session=self.id, number=number, complete=True)
        if self.fence_times != fencing.times:
            update = replace(update, fence_times=fencing.times)
        update = self.delivery.added_to(update, view, wanted, self.acknowledged, secrets)
        has_news = tasks or update.contents or update.fence_times is not None
        self.in_flight = update if has_news else None
        return self.in_flight
