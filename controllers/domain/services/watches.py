"""Which services a change concerns, for controllers whose key is a service."""

from collections.abc import Iterable

from covey.bus.cache.view import Change, Grouping, View
from covey.schemas import Deployment, Mode, Service, Task


class ServicesByMode(Grouping[Mode, Service]):
    kinds = (Service,)

    def group_of(self, service: Service) -> Mode:
        return service.spec.mode


class LostTasksByNode(Grouping[str, Task]):
    """Those of services."""

    kinds = (Task,)

    def group_of(self, task: Task) -> str | None:
        return task.node if task.status.lost and task.service_key else None


def only_status_changed(change: Change) -> bool:
    """For a Service: its generation, which every other part moves, is the same."""
    return bool(change.old and change.new and change.old.metadata is change.new.metadata)


def service_of_deployment(_: View, change: Change) -> Iterable[str]:
    """A pending deployment has no owner yet, so this goes by its spec."""
    assert isinstance(change.obj, Deployment)
    return (change.obj.service_key,)


def services_on_node(view: View, change: Change) -> Iterable[str]:
    if change.new is None:
        return list(view.all(Service))
    everywhere = view.index(ServicesByMode)[Mode.GLOBAL].values()
    # The reason given for a lost task quotes its node.
    lost = view.index(LostTasksByNode)[change.new.metadata.name].values()
    return [*(each.metadata.key for each in everywhere), *(task.owner_key for task in lost)]
