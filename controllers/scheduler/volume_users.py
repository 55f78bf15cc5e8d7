"""The services and jobs that declare shared volumes, whether or not they have tasks yet."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from covey.bus.cache.view import Index
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.scheduler.usage import Requests
from covey.schemas import Job, Mode, Service
from covey.schemas.objects.metadata import object_key


class VolumeUser(NamedTuple):
    owner: Service | Job
    requests: Requests

    @property
    def name(self) -> str:
        return self.owner.metadata.name

    @property
    def is_global(self) -> bool:
        return self.owner.spec.mode is Mode.GLOBAL

    @property
    def replicas(self) -> int:
        """How many tasks it keeps running, which for a job is none."""
        return self.owner.spec.replicas or 0 if isinstance(self.owner, Service) else 0


def _may_share(owner: Service | Job) -> bool:
    """A job also has the shared volumes of the service that it is from."""
    inherits = isinstance(owner, Job) and owner.spec.from_ is not None
    return inherits or bool(owner.spec.task.shared_volume_names)


class VolumeUsers(Index):
    """By namespace. Users are worked out on demand, and again only after a spec has changed."""

    kinds = (Service, Job)

    def __init__(self) -> None:
        self._services: dict[str, Service] = {}
        self._owners: dict[str | None, dict[str, Service | Job]] = {}
        self._users: dict[str | None, list[VolumeUser]] = {}

    @property
    def namespaces(self) -> Collection[str | None]:
        return self._owners.keys()

    def any_in(self, namespace: str | None) -> bool:
        """Unlike a look at the users, this works out no job's task."""
        owners = self._owners.get(namespace, {}).values()
        return any(owner.spec.task.shared_volume_names for owner in owners)

    def __getitem__(self, namespace: str | None) -> list[VolumeUser]:
        if namespace in self._owners and namespace not in self._users:
            self._users[namespace] = sorted(self._declared(namespace), key=lambda user: user.name)
        return self._users.get(namespace, [])

    def update(self, old: Service | Job | None, new: Service | Job | None) -> None:
        if old and new and old.spec is new.spec:
            return
        if old:
            namespace = old.metadata.namespace
            self._users.pop(namespace, None)
            if isinstance(old, Service):
                del self._services[old.metadata.key]
            if _may_share(old):
                del self._owners[namespace][old.metadata.uid]
                if not self._owners[namespace]:
                    del self._owners[namespace]
        if new:
            self._users.pop(new.metadata.namespace, None)
            if isinstance(new, Service):
                self._services[new.metadata.key] = new
            if _may_share(new):
                self._owners.setdefault(new.metadata.namespace, {})[new.metadata.uid] = new

    def _declared(self, namespace: str | None) -> Iterator[VolumeUser]:
        for owner in self._owners[namespace].values():
            if isinstance(owner, Service):
                requests = Requests.of(owner.spec, namespace)
            else:
                base = self._services.get(object_key(namespace, owner.spec.from_ or ""))
                spec = spec_for_tasks(owner.spec, base.spec if base else None)
                requests = Requests.of(spec, namespace, for_run=True)
            if requests.shared_volumes:
                yield VolumeUser(owner, requests)
