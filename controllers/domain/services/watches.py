"""Which services a change concerns, for controllers whose key is a service."""

from collections.abc import Iterable

from covey.bus.cache.view import Change, Grouping, View
from covey.schemas import Deployment, Mode, Node, Service, Task
from covey.schemas.objects.service import ImagePins


class ServicesByMode(Grouping[Mode, Service]):
    kinds = (Service,)

    def group_of(self, service: Service) -> Mode:
        return service.spec.mode


class LostTasksByNode(Grouping[str, Task]):
    kinds = (Task,)

    def group_of(self, task: Task) -> str | None:
        return task.node if task.status.lost else None


def only_status_changed(change: Change) -> bool:
    """For a Service: its generation, which every other part moves, is the same."""
    return bool(change.old and change.new and change.old.metadata is change.new.metadata)


def services_affected(view: View, change: Change) -> Iterable[str]:
    match change.obj:
        case Task() | Deployment() as obj:
            return (obj.service_key,)
        case ImagePins(metadata=metadata) if metadata.owner:
            return (metadata.owner_key,)
        case Service() as service if not only_status_changed(change):
            return (service.metadata.key,)
        case Node() if change.new is None:
            return list(view.all(Service))
        case Node() as node:
            everywhere = view.index(ServicesByMode)[Mode.GLOBAL].values()
            # What is said of a lost task quotes its node.
            lost = view.index(LostTasksByNode)[node.metadata.name].values()
            return [*(s.metadata.key for s in everywhere), *(task.service_key for task in lost)]
        case _:
            return ()
