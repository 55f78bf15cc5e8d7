"""What one task asks of a node."""

from typing import NamedTuple, Self

from covey.schemas.manifest.capabilities import NodeCapabilities
from covey.schemas.manifest.models.policies import PlacementRules
from covey.schemas.manifest.models.task import Port
from covey.schemas.objects.run_spec import RunSpec


def millicores(cores: float) -> int:
    return round(cores * 1000)


class Amounts(NamedTuple):
    """Integers, so that sums can be undone exactly: millicores and bytes."""

    cpu: int = 0
    memory: int = 0
    disk: int = 0


class Requests(NamedTuple):
    amounts: Amounts
    capabilities: NodeCapabilities
    network: str
    ports: dict[str, Port]
    rules: PlacementRules
    volumes: frozenset[str]

    @classmethod
    def of(cls, spec: RunSpec, namespace: str | None) -> Self:
        task = spec.task
        reserved = [program.resources for program in task.programs.values()]
        cpu = sum(millicores(each.cpu) for each in reserved)
        amounts = Amounts(cpu, sum(each.memory for each in reserved), task.disk)
        capabilities = NodeCapabilities.needed_by(task, namespace)
        return cls(
            amounts, capabilities, task.network_mode, task.ports, spec.placement, task.volume_names
        )
