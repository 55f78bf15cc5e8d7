"""What one task of a service version asks of a node."""

from typing import NamedTuple, Self

from ...schemas import ServiceSpec
from ...schemas.manifest import PlacementRules, Port


def millicores(cores: float) -> int:
    return round(cores * 1000)


class Amounts(NamedTuple):
    """Integers, so that sums can be undone exactly: millicores and bytes."""

    cpu: int = 0
    memory: int = 0
    disk: int = 0


class Needs(NamedTuple):
    amounts: Amounts
    driver: str
    network: str
    ports: dict[str, Port]
    rules: PlacementRules

    @classmethod
    def of(cls, spec: ServiceSpec) -> Self:
        task = spec.task
        amounts = Amounts(millicores(task.resources.cpu), task.resources.memory, task.disk)
        return cls(amounts, task.driver, task.network_mode, task.ports, spec.placement)
