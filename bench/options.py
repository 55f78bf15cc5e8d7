"""The sizes of a run."""

from dataclasses import dataclass, field
from typing import Any


def _option(default: float, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Options:
    samples: int = _option(20, "samples of work that takes milliseconds")
    rounds: int = _option(3, "samples of work that takes seconds, such as rolling or containers")
    processes: int = _option(300, "real processes")
    containers: int = _option(50, "real containers")
    tasks: int = _option(10_000, "tasks in scale, idle and spread")
    nodes: int = _option(1000, "simulated nodes in scale, idle, spread and services")
    huge_tasks: int = _option(100_000, "tasks in huge")
    huge_nodes: int = _option(5000, "simulated nodes in huge")
    services: int = _option(5000, "services of two replicas")
    short_tasks: int = _option(1000, "tasks in batch")
    at_a_time: int = _option(50, "tasks that run at a time in batch")
    schedules: int = _option(5000, "idle schedules")
    table_services: int = _option(1000, "services of ten containers in change")
    check_ms: int = _option(500, "milliseconds between health checks in stack and unchanged")
    stack_services: int = _option(200, "services of the large stack in unchanged; at most 250")
    traffic_seconds: int = _option(3, "how long each sample of traffic lasts")
    idle_seconds: int = _option(15, "how long to watch an idle cluster")
    patience: int = _option(50, "seconds after which a peer's result is 'more than' that")
    peers: bool = True
