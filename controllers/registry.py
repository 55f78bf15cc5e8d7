"""How each built-in controller is made. Imports wait until then, to keep processes small."""

from typing import Any

from covey.bus.connection import Bus
from covey.controllers.runtime.controller import Controller
from covey.controllers.settings import ControllerSettings
from covey.schemas import CoveyError


def build(name: str, settings: ControllerSettings, bus: Bus) -> Controller[Any]:
    match name:
        case "replicated-orchestrator":
            from covey.controllers.replicated_orchestrator import ReplicatedOrchestrator

            return ReplicatedOrchestrator()
        case "global-orchestrator":
            from covey.controllers.global_orchestrator import GlobalOrchestrator

            return GlobalOrchestrator()
        case "scheduler":
            from covey.controllers.scheduler.controller import Scheduler

            return Scheduler()
        case "dispatcher":
            from covey.controllers.dispatcher.controller import Dispatcher

            return Dispatcher(settings, bus)
        case "deployment-watcher":
            from covey.controllers.deployment_watcher.peer_sync import ConnectedWatcher

            return ConnectedWatcher(settings.region, bus)
        case "status":
            from covey.controllers.status import StatusController

            return StatusController()
        case "reaper":
            from covey.controllers.reaper import Reaper

            return Reaper(bus, settings.task_history)
        case "relay":
            from covey.controllers.relay import Relay

            return Relay(settings, bus)
        case _:
            raise CoveyError(f"there is no controller called {name!r}")
