"""Ways to find tasks and owned objects without a scan."""

from covey.bus.cache.view import Grouping
from covey.schemas import Deployment, ServiceVersion, Task
from covey.schemas.objects.task import Slot


class TasksBySlot(Grouping[tuple[str, Slot], Task]):
    """By owner key and slot. It includes the tasks of a deleted owner of the same name."""

    kinds = (Task,)

    def group_of(self, task: Task) -> tuple[str, Slot]:
        return task.owner_key, task.slot


class TasksByService(Grouping[str, Task]):
    """By service key, with those of a deleted service of that name. Other owners' are left out."""

    kinds = (Task,)

    def group_of(self, task: Task) -> str | None:
        return task.service_key


class TasksByNode(Grouping[str, Task]):
    """Placed tasks, finished ones included."""

    kinds = (Task,)

    def group_of(self, task: Task) -> str | None:
        return task.node


class TasksByVersion(Grouping[str, Task]):
    kinds = (Task,)

    def group_of(self, task: Task) -> str:
        return task.version_key


class DeploymentsByService(Grouping[str, Deployment]):
    """By service key, with those of a deleted service of that name."""

    kinds = (Deployment,)

    def group_of(self, deployment: Deployment) -> str:
        return deployment.service_key


class VersionsByOwner(Grouping[str, ServiceVersion]):
    """By owner key, with those of a deleted owner of that name."""

    kinds = (ServiceVersion,)

    def group_of(self, version: ServiceVersion) -> str:
        return version.metadata.owner_key
