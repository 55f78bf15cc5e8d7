"""Keeps one task's place on the network, from before it starts until it has ended."""

from dataclasses import replace

from covey.agent.network.base import Attachment, NetworkSetup
from covey.agent.network.manager import NetworkManager
from covey.agent.tasks import lifecycle
from covey.agent.tasks.attachment import new_attachment, service_of, with_ports
from covey.agent.tasks.launch import NodeContext, wanted_on_node
from covey.agent.tasks.task_record import StopReason, TaskConfig, TaskRecord
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.network import Backend
from covey.schemas.protocol import Assignment


class TaskAttacher:
    """The attachment is part of the task's record. A task that began without one never gets one."""

    def __init__(
        self, manager: NetworkManager | None, node: NodeContext, *, containers: bool
    ) -> None:
        self.latest: tuple[Assignment, TaskTemplate] | None = None
        """Which ports are on the node can change in place."""
        self._manager, self._node, self._containers = manager, node, containers

    def backend(self, record: TaskRecord) -> Backend | None:
        """The one that the task is on, or would now join."""
        if record.attachment:
            return record.attachment.backend
        return self._manager.backend if self._manager and not record.launched else None

    def attach(self, record: TaskRecord, config: TaskConfig) -> TaskRecord | str:
        """Return the record with its attachment, or what it waits for. Raises `Unstartable`."""
        if record.attachment or not (manager := self._manager):
            return record
        backend = manager.backend
        addressed = backend is Backend.MESH and config.template.network_mode == "bridge"
        if self._uses(backend) and (
            reason := manager.why_waiting(record.uid, service_of(config), addressed=addressed)
        ):
            return reason
        address = manager.next_address() if addressed else None
        attachment = new_attachment(self._node, config, backend, address)
        return self.updated(replace(record, attachment=attachment))

    def setup(self, record: TaskRecord) -> NetworkSetup | str | None:
        """What the programs start with, if anything, or else what they wait for."""
        if not (self._manager and (attachment := self._held(record))):
            return None
        setup = self._manager.setup_of(attachment)
        return f"waiting for the node's network: {setup}" if isinstance(setup, str) else setup or ""

    def updated(self, record: TaskRecord) -> TaskRecord:
        manager, config, attachment = self._manager, record.config, self._held(record)
        if not (manager and config and attachment):
            return record
        if manager.is_stranded(attachment):
            return lifecycle.stopping(record, StopReason.NETWORK)
        if not (self.latest and manager.node_addresses and config.assignment.ports):
            return record
        wanted = wanted_on_node(*self.latest, attachment.backend)
        now = with_ports(attachment, self._node, config, wanted, manager.node_addresses)
        return record if now == attachment else replace(record, attachment=now)

    def announce(self, record: TaskRecord) -> None:
        """Tell the manager of the record, once that is stored."""
        if self._manager and record.attachment:
            self._manager.follow(record.uid, self._held(record))

    def _held(self, record: TaskRecord) -> Attachment | None:
        attachment = None if record.final else record.attachment
        return attachment if attachment and self._uses(attachment.backend) else None

    def _uses(self, backend: Backend) -> bool:
        """The Engine's networks do nothing for a process, so it does not wait for them."""
        return self._containers or backend is Backend.MESH
