"""Ways to find tasks and owned objects without a scan.

An index by owner or service key includes the objects of a deleted owner of the same name.
"""

from collections.abc import Callable

from covey.bus.cache.view import Grouping, K
from covey.schemas import Deployment, ServiceVersion, Task
from covey.schemas.objects.kinds import S


def grouping(kind: type[S], key: Callable[[S], K | None]) -> type[Grouping[K, S]]:
    """An index of one kind's objects by `key`. Those for which that is None are left out."""
    return type(
        f"{kind.__name__}Grouping", (Grouping,), {"kinds": (kind,), "group_of": staticmethod(key)}
    )


TasksBySlot = grouping(Task, lambda task: (task.owner_key, task.slot))
TasksByService = grouping(Task, lambda task: task.service_key)
TasksByNode = grouping(Task, lambda task: task.node)
"""Placed tasks, finished ones included."""
UnfinishedByNode = grouping(Task, lambda task: None if task.finished else task.node)
TasksByVersion = grouping(Task, lambda task: task.version_key)
DeploymentsByService = grouping(Deployment, lambda deployment: deployment.service_key)
VersionsByOwner = grouping(ServiceVersion, lambda version: version.metadata.owner_key)
