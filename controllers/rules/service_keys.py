"""Which services a change concerns, for controllers whose key is a service."""

from collections.abc import Iterable

from ...bus.view import Change, Grouping, View
from ...schemas import Deployment, Mode, Node, Service, Task


class ServicesByMode(Grouping[Mode, Service]):
    kinds = (Service,)

    def group_of(self, service: Service) -> Mode:
        return service.spec.mode


def only_status_changed(change: Change) -> bool:
    """For a Service: its generation, which every other part moves, is the same."""
    return bool(change.old and change.new and change.old.metadata is change.new.metadata)


def services_affected(view: View, change: Change) -> Iterable[str]:
    match change.obj:
        case Task() | Deployment() as obj:
            return (obj.service_key,)
        case Service() as service if not only_status_changed(change):
            return (service.metadata.key,)
        case Node() if change.new is None:
            return list(view.all(Service))
        case Node():
            return [s.metadata.key for s in view.index(ServicesByMode)[Mode.GLOBAL].values()]
        case _:
            return ()
