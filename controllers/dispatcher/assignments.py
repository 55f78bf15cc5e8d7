"""The tasks that a node should have, and the difference from what it has acknowledged.

It never asks which field of a task changed, so no kind of change can go unsent.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.dispatcher.fencing import Fencing
from covey.controllers.dispatcher.image_pins import pins_of
from covey.controllers.dispatcher.start_gate import Hold, StartGate, run_of
from covey.controllers.domain.indexes import TasksByNode, TasksBySlot
from covey.schemas import Desired, Node, ServiceSpec, ServiceVersion, Task, TaskState
from covey.schemas.base import to_json
from covey.schemas.objects.node import Tenure
from covey.schemas.objects.receipts import Ticket
from covey.schemas.objects.task import TaskSpec
from covey.schemas.protocol import Assignment, Report, Update

_CHUNK_TASKS = 200
_CHUNK_SPEC_BYTES = 256 * 1024


class _Inputs(NamedTuple):
    """What an assignment depends on, besides the task's spec and what never changes."""

    run: bool
    prepare: bool
    started_before: bool
    orphaned: bool | None
    ceded_ports: tuple[int, ...] | None
    images: dict[str, str] | None
    awaits_images: bool


def _assignment(view: View, task: Task, inputs: _Inputs) -> Assignment:
    spec, ports = task.spec, task.placement.ports if task.placement else {}
    exposed = view.all(ServiceVersion)[task.version_key].spec.exposed if ports else None
    return Assignment(
        uid=task.metadata.uid,
        name=task.metadata.name,
        namespace=task.metadata.namespace or "",
        service=spec.service,
        owner_kind=None if task.service_key else task.metadata.owner_kind,
        slot=spec.slot,
        epoch=spec.epoch,
        version=spec.version,
        spec_key=task.version_key,
        ports=ports,
        exposed=exposed or None,
        volumes=task.placement.volumes if task.placement else {},
        restarted=spec.restarts is not None and spec.restarts.streak > 0,
        ticket=_ticket(view, task),
        **inputs._asdict(),
    )


def _ticket(view: View, task: Task) -> Ticket | None:
    attempt, placement = task.spec.attempt, task.placement
    if not (attempt and placement and task.wanted and (run := run_of(view, task))):
        return None
    spec, template = run.spec, run.spec.template
    return Ticket(
        run_uid=run.metadata.uid,
        owner=run.metadata.owner,
        trigger=spec.trigger,
        due=spec.due,
        version=spec.version,
        total=template.count or run.status.total,
        retries=template.retries,
        timeout=template.timeout,
        disconnect=template.disconnect,
        interactive=spec.interactive,
        attempt=attempt,
        placement=placement,
    )


def _ceded_ports(view: View, task: Task) -> tuple[int, ...] | None:
    """The ports that the task takes over from its predecessor on another node of the same machine.

    Nodes with one address share a machine, as under `covey dev`.
    """
    if not ((own := task.placement) and own.ports):
        return None
    earlier = view.index(TasksBySlot)[task.owner_key, task.slot].get(task.spec.replaces or "")
    if not (earlier and (held := earlier.placement) and held.node != own.node):
        return None
    here, there = view.get(Node, own.node), view.get(Node, held.node)
    if not (here and there and here.status.address == there.status.address):
        return None
    return tuple(port for port in own.ports.values() if port in held.ports.values()) or None


class Assignments:
    """One node's assignments. Each is rebuilt only if the task's spec or its inputs changed."""

    def __init__(self, node: str, prepares: bool, tenure: Tenure | None) -> None:
        self._node, self._prepares, self._tenure = node, prepares, tenure
        self._made: dict[str, tuple[TaskSpec, _Inputs, Assignment]] = {}
        self.held: set[str] = set()
        """The fenced tasks that may not start yet."""
        self.gated: dict[str, Hold] = {}
        """The tasks that the start gate keeps from the node altogether."""

    def current(
        self,
        view: View,
        reports: Mapping[str, Report],
        fencing: Fencing,
        held_stops: Container[str] = (),
        gate: StartGate | None = None,
    ) -> dict[str, Assignment]:
        """By task uid. `reports` holds the tasks that the agent is known to have a record of."""
        before, self._made, self.held = self._made, {}, set()
        gated, self.gated = self.gated, {}
        for uid, task in view.index(TasksByNode)[self._node].items():
            made = before.get(uid)
            if made and task.finished and not made[2].wanted:  # Runs leave thousands of these.
                self._made[uid] = made
                continue
            report = reports.get(uid)
            released = made is not None and made[1].run
            # Only a task that is still serving runs on, so a hold never starts or revives one.
            runs_on = uid in held_stops and bool(report and report.ready) and (released or not made)
            wanted = (task.wanted or runs_on) and not (task.finished or uid in fencing.orphaning)
            unsent = not (made or report) and task.status.state is TaskState.ASSIGNED
            if gate and wanted and unsent:
                # Its orphaning may be on its way to the store, so that is never taken back.
                hold = gated.get(uid)
                if hold := hold if hold and hold.for_good else gate.hold(view, task):
                    self.gated[uid] = hold
                    continue
            may_hold = wanted and not released and self._unstarted(task, report)
            if may_hold and fencing.must_wait(view, task, self._tenure):
                self.held.add(uid)
            waits = wanted and (task.staged or uid in self.held)
            if waits and not self._prepares:
                continue  # Its agent would take `run=False` for an order to stop.
            unrecorded = report is None and task.status.state is not TaskState.ASSIGNED
            inputs = _Inputs(
                wanted and not waits and (task.spec.desired is Desired.RUNNING or runs_on),
                waits,
                unrecorded and not waits,
                task.status.state is TaskState.ORPHANED or uid in fencing.orphaning or None,
                _ceded_ports(view, task) if task.staged else None,
                *(pins_of(view, task) if wanted else (None, False)),
            )
            if not made or made[0] is not task.spec or made[1] != inputs:
                made = task.spec, inputs, _assignment(view, task, inputs)
            self._made[uid] = made
        return {uid: made[2] for uid, made in self._made.items()}

    def _unstarted(self, task: Task, report: Report | None) -> bool:
        if report is None:
            return task.status.state is TaskState.ASSIGNED or task.staged
        return self._prepares and report.state.step < TaskState.RUNNING.step


def next_chunk(
    view: View,
    wanted: Mapping[str, Assignment],
    acknowledged: Mapping[str, Assignment],
    session: str,
    number: int,
) -> Update | None:
    """The next chunk of the difference. A session's first update is sent even if it is empty."""
    differing = [
        item
        for uid, item in wanted.items()
        if (held := acknowledged.get(uid)) is not item and held != item
    ]
    removed = [uid for uid in acknowledged if uid not in wanted]
    if not differing and not removed and number > 1:
        return None
    assigned: list[Assignment] = []
    specs: dict[str, ServiceSpec] = {}
    spec_bytes = 0
    held_specs = {item.spec_key for item in acknowledged.values()}
    for item in differing[:_CHUNK_TASKS]:
        if item.spec_key not in specs and item.spec_key not in held_specs:
            if spec_bytes > _CHUNK_SPEC_BYTES:
                break
            specs[item.spec_key] = spec = view.all(ServiceVersion)[item.spec_key].spec
            spec_bytes += len(to_json(spec))
        assigned.append(item)
    return Update(
        session=session,
        number=number,
        assigned=tuple(assigned),
        specs=specs,
        removed=tuple(removed[: _CHUNK_TASKS * 10]),
        complete=len(assigned) == len(differing),
    )
