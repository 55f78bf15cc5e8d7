"""Which services a change concerns, for controllers whose key is a service."""

from collections.abc import Iterable

from covey.bus.cache.view import Change, View
from covey.controllers.domain.indexes import grouping
from covey.schemas import Deployment, Mode, Service, Task

ServicesByMode = grouping(Service, lambda service: service.spec.mode)
_LostTasksByNode = grouping(Task, lambda task: task.node if task.status.lost else None)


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
    lost = view.index(_LostTasksByNode)[change.new.metadata.name].values()
    return [*(s.metadata.key for s in everywhere), *filter(None, (t.service_key for t in lost))]
