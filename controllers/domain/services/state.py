"""A service's target version and deployment, and how its desired slots compare with them."""

from collections.abc import Callable, Iterator
from heapq import merge
from itertools import islice

from sortedcontainers import SortedList

from covey.bus.cache.view import View
from covey.controllers.domain.dependencies import unmet
from covey.controllers.domain.nodes import ClosedNodes
from covey.controllers.domain.restarts import ended_by_itself
from covey.controllers.domain.rollouts.min_healthy import early_failure
from covey.controllers.domain.services.eligible_nodes import EligibleNodes, Requirements
from covey.controllers.domain.services.slot_index import SlotIndex, SlotState
from covey.controllers.domain.services.versions import Effects, current_deployment, version_of
from covey.schemas import DeploymentState, Mode, Node, Service, ServiceSpec, ServiceVersion, Task
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.task import Slot

SlotTest = Callable[[SlotState], object]


class ServiceState:
    """Orchestrators, status and deployments all read a service through this, so they agree."""

    def __init__(self, view: View, service: Service) -> None:
        self.view = view
        self.service = service
        self.target = service.rollout.version
        self.deployment = current_deployment(view, service)
        self.slot_index = view.index(SlotIndex)[service.metadata.uid]
        self._groups: list[tuple[SlotState, SortedList[Slot], int]] | None = None

    @property
    def given_up(self) -> bool:
        """Whether the deployment has failed or been cancelled, or an abort has been requested."""
        return self.deployment.status.state.given_up or self.deployment.spec.aborted

    @property
    def failing(self) -> bool:
        """Whether a task of the target has failed, but the deployment has not been failed yet."""
        judged = self.deployment.status.state is DeploymentState.RUNNING
        return judged and early_failure(self.view, self.service) is not None

    @property
    def held_up(self) -> bool:
        """Whether a replacement on the target is stuck, while the target runs nowhere."""
        target = self.target
        stuck = self.count(lambda slot: slot.surge_stuck and slot.surge_version == target)
        return bool(stuck) and not self.count(lambda slot: slot.version == target and slot.running)

    @property
    def canarying(self) -> bool:
        """Whether the target version is to run only as canaries for now."""
        spec, status = self.deployment.spec, self.deployment.status
        running = status.state is DeploymentState.RUNNING and not spec.aborted
        return running and spec.canaries > 0 and not (status.promoted or self.deployment.held)

    @property
    def canaries_wanted(self) -> int:
        """The deployment's canaries, but no more than there are slots to hold them."""
        places = self.desired
        if self.service.spec.mode is Mode.GLOBAL:
            eligible = self.view.index(EligibleNodes)[self.requirements(self.target)]
            places = sum(slot in eligible for slot in self.slots(lambda slot: True))
        return min(self.deployment.spec.canaries, places)

    @property
    def rolling(self) -> bool:
        """Whether slots may move to the target version.

        They still may after success, for a node that was cordoned or down at the time.
        """
        running = self.deployment.status.state is DeploymentState.RUNNING
        held = running and (self.deployment.spec.paused or self.canarying)
        return not (held or self.given_up or self.deployment.held)

    def may_run(self, version: int) -> bool:
        """False for the target until its dependencies and its hook are done."""
        return version != self.target or not self.deployment.held

    @property
    def unmet_dependency(self) -> str | None:
        """Why it may start no task just now. Only a service with nothing running waits."""
        metadata, wanted = self.service.metadata, self.service.spec.depends_on
        if not wanted or any(slot.running for slot, _ in self.slot_index.by_state()):
            return None
        # Slots that heal at the last good version do not need what only a newer one does.
        needed = self.spec(self.launch_version).depends_on
        return unmet(
            self.view, metadata.namespace, {n: c for n, c in needed.items() if n in wanted}
        )

    @property
    def launch_version(self) -> int:
        """The version for a slot that needs a task and has not yet moved to the target."""
        return self.target if self.rolling else self.deployment.spec.last_good or self.target

    def spec(self, version: int) -> ServiceSpec:
        return self.version(version).spec

    def requirements(self, version: int) -> Requirements:
        return Requirements.of(self.spec(version), self.service.metadata.namespace)

    def effect(self, version: int, to: int | None = None) -> Effect:
        """What it takes to bring a task of that version to another, by default the target."""
        effects = self.view.index(Effects)
        return effects.between(self.version(version), self.version(to or self.target))

    def version(self, number: int) -> ServiceVersion:
        return version_of(self.view, self.service, number)

    @property
    def desired(self) -> int:
        """A global service wants each slot that it occupies, and each eligible node."""
        if self.service.spec.mode is Mode.REPLICATED:
            return self.service.spec.replicas or 0
        return self.count(lambda state: True) + len(self.vacant_nodes())

    @property
    def unrunnable(self) -> bool:
        """Whether no node can run a global service's target, although some should.

        Some should if they meet its constraints, or if they run an earlier version.
        """
        if self.service.spec.mode is Mode.REPLICATED:
            return False
        wanted, nodes = self.requirements(self.target), self.view.index(EligibleNodes)
        if nodes[wanted] or self.count(lambda slot: slot.version == self.target):
            return False
        if nodes[Requirements(wanted.constraints)]:
            return True
        return bool(self.count(lambda slot: True)) and not self.has_closed_node_for_target

    @property
    def has_closed_node_for_target(self) -> bool:
        """Whether a global service's target would run on a node that takes no tasks just now."""
        wanted, nodes = self.requirements(self.target), self.view.all(Node)
        return any(wanted.met_by(nodes[name]) for name in self.view.index(ClosedNodes).names())

    @property
    def shortfall(self) -> int:
        """How many desired slots are not ready."""
        return self.desired - self.count(lambda slot: slot.ready)

    @property
    def stopping(self) -> bool:
        """Whether a retired task on a node that is heard from has yet to end."""
        return any(slot.stopping for slot, _ in self.slot_index.by_state())

    def failures(self, slot: Slot) -> list[Task]:
        """The slot's tasks that ended by themselves and are still on record, newest first."""
        ended = filter(ended_by_itself, self.slot_index.tasks[slot].values())
        return sorted(ended, key=lambda task: task.spec.epoch, reverse=True)

    def given_up_tasks(self, test: SlotTest) -> Iterator[Task]:
        """Of the slots that pass the test, each task that gave up and that no apply has retried."""
        for slot in self.slots(test):
            task = self.slot_index.occupants(slot).gave_up
            if task and (task.spec.retries or 0) >= self.service.rollout.retries:
                yield task

    def surplus(self) -> list[int]:
        """The ready slots past `replicas`, lowest first."""
        if (highest := self.service.spec.replicas) is None:
            return []
        groups = (slots for state, slots in self.slot_index.by_state() if state.ready)
        return [int(slot) for slot in merge(*(slots.irange(highest + 1) for slots in groups))]

    def surplus_rank(self, slot: int) -> int:
        """How many slots of `surplus` are below this one."""
        highest = self.service.spec.replicas or 0
        groups = (slots for state, slots in self.slot_index.by_state() if state.ready)
        return sum(slots.bisect_left(slot) - slots.bisect_right(highest) for slots in groups)

    def is_spent(self, spent: int | None, version: int) -> bool:
        """Whether a rollback to `version` would repeat a task that has run to its end."""
        spec = self.deployment.spec
        returns = version == spec.last_good != self.target
        returns |= spec.automatic and version == self.target
        return returns and (spent or 0) >= (spec.last_good or self.target)

    def vacant_nodes(self) -> set[Slot]:
        wanted = self.requirements(self.launch_version)
        vacant: set[Slot] = set(self.view.index(EligibleNodes)[wanted])
        return vacant.difference(*(slots for _, slots, _ in self._desired_groups()))

    def count(self, test: SlotTest) -> int:
        """How many desired, occupied slots pass the test."""
        return sum(size for state, _, size in self._desired_groups() if test(state))

    def excused(self) -> list[Slot]:
        """A global service's slots on nodes that take no new tasks. They hold up no rollout."""
        if self.service.spec.mode is Mode.REPLICATED:
            return []
        closed = self.view.index(ClosedNodes).names()
        return [name for name in closed if (slot := self.slot_index.state(name)) and slot.occupied]

    def count_excused(self, test: SlotTest) -> int:
        states = map(self.slot_index.state, self.excused())
        return sum(bool(state and test(state)) for state in states)

    def slots(self, test: SlotTest) -> Iterator[Slot]:
        """The desired, occupied slots that pass the test, lowest first and lazily."""
        groups = self._desired_groups()
        return merge(*(islice(slots, size) for state, slots, size in groups if test(state)))

    def _desired_groups(self) -> list[tuple[SlotState, "SortedList[Slot]", int]]:
        if self._groups is None:
            # Slots past `replicas` may not have been told to stop yet; they count for nothing.
            highest = self.service.spec.replicas
            self._groups = [
                (state, slots, len(slots) if highest is None else slots.bisect_right(highest))
                for state, slots in self.slot_index.by_state()
                if state.occupied
            ]
        return self._groups
