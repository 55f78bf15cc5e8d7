"""Each built-in controller, described once.

The `controller` command, `covey dev`, status, metrics, the dashboard, `plan` and the test worlds
all follow from this file. A controller's module is imported only when it is built, which keeps
each process small and the command line quick.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from covey.controllers.runtime.controller import Controller

if TYPE_CHECKING:
    from covey.bus.connection import Bus
    from covey.controllers.settings import ControllerSettings

Builder = Callable[["ControllerSettings", "Bus | None"], Controller[Any]]


class Registration(NamedTuple):
    build: Builder
    """Without a bus, it builds a controller that only decides, to be run in memory."""
    without_leader: str
    """What users lose while it has no leader."""
    needs_bus: bool
    """It cannot be built without one, so the loops in memory leave it out or stand in for it."""
    plan_phase: int | None
    """`plan` runs it, while those of earlier phases have nothing to do. None is never."""


CONTROLLERS: dict[str, Registration] = {}
"""By name, which is also its lease's and its name as a writer, in the order that users see."""


def _register(
    name: str, without_leader: str, *, needs_bus: bool = False, plan_phase: int | None = None
) -> Callable[[Builder], Builder]:
    def add(build: Builder) -> Builder:
        CONTROLLERS[name] = Registration(build, without_leader, needs_bus, plan_phase)
        return build

    return add


@_register("replicated-orchestrator", "replicated services get no new tasks", plan_phase=1)
def replicated_orchestrator(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.replicated_orchestrator import ReplicatedOrchestrator

    return ReplicatedOrchestrator()


@_register("global-orchestrator", "global services get no new tasks", plan_phase=1)
def global_orchestrator(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.global_orchestrator import GlobalOrchestrator

    return GlobalOrchestrator()


@_register("job-orchestrator", "jobs, hooks and one-offs get no new tasks, and no run ends")
def job_orchestrator(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.job_orchestrator.controller import JobOrchestrator

    return JobOrchestrator()


@_register("cron", "schedules do not fire")
def cron(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.cron import Cron

    return Cron()


@_register("scheduler", "new tasks are not placed", plan_phase=1)
def scheduler(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.scheduler.controller import Scheduler

    return Scheduler()


@_register("allocator", "new services and nodes get no addresses")
def allocator(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.allocator.controller import Allocator

    return Allocator(settings.network_plan)


@_register(
    "dispatcher", "nodes are not heard, so tasks and nodes are as last reported", needs_bus=True
)
def dispatcher(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.dispatcher.controller import Dispatcher

    assert bus
    return Dispatcher(settings, bus)


@_register("deployment-watcher", "rollouts are not judged or moved on", plan_phase=2)
def deployment_watcher(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.deployment_watcher.controller import DeploymentWatcher
    from covey.controllers.deployment_watcher.peer_sync import ConnectedWatcher

    return ConnectedWatcher(settings.region, bus) if bus else DeploymentWatcher(settings.region)


@_register("status", "health and counts are not updated")
def status(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.status import StatusController

    return StatusController()


@_register("reaper", "old tasks and versions are not deleted")
def reaper(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.reaper import Reaper

    return Reaper(bus, settings.task_history)


@_register(
    "relay",
    "there are no events, so tasks and nodes are refreshed only every 15 s",
    needs_bus=True,
)
def relay(settings: ControllerSettings, bus: Bus | None) -> Controller[Any]:
    from covey.controllers.relay.controller import Relay

    assert bus
    return Relay(settings, bus)


CONTROLLER_NAMES = tuple(CONTROLLERS)
