"""How each built-in controller is made. Imports wait until then, to keep processes small."""

from typing import Any

from ..bus.connection import Bus
from ..schemas import CoveyError
from .runtime.controller import Controller
from .settings import ControllerSettings


def build(name: str, settings: ControllerSettings, bus: Bus) -> Controller[Any]:
    match name:
        case "replicated-orchestrator":
            from .replicated_orchestrator import ReplicatedOrchestrator

            return ReplicatedOrchestrator()
        case "global-orchestrator":
            from .global_orchestrator import GlobalOrchestrator

            return GlobalOrchestrator()
        case "scheduler":
            from .scheduler import Scheduler

            return Scheduler()
        case "dispatcher":
            from .dispatcher import Dispatcher

            return Dispatcher(settings, bus)
        case "deployment-watcher":
            from .deployment_watcher.exchange import ConnectedWatcher

            return ConnectedWatcher(settings.region, bus)
        case "status":
            from .status import StatusController

            return StatusController()
        case "reaper":
            from .reaper import Reaper

            return Reaper(bus, settings.task_history)
        case "relay":
            from .relay import Relay

            return Relay(settings, bus)
        case _:
            raise CoveyError(f"there is no controller called {name!r}")
