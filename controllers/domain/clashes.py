"""Ports and names that a service asks for, and that another one has.

The store's claims settle a race for a published port or an alias. This says who is in the way.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from covey.bus.cache.view import Index, View, add_or_discard
from covey.schemas import Service, ServiceSpec, Task
from covey.schemas.errors import NotAllowed, quoted
from covey.schemas.objects.task import DYNAMIC_PORTS

_MOST_TOLD = 20


class Use(NamedTuple):
    field: str
    """`publish`, `host`, `alias` or `name`; or `dynamic` for a port that a task was given."""
    value: str
    """A port such as `80/tcp`, or `NAMESPACE/NAME`."""


_RIVALS = {
    "publish": ("publish", "host"),
    "host": ("publish",),
    "alias": ("alias", "name"),
    "name": ("alias",),
}
_WISHES = {
    "publish": "publish port {}",
    "host": "have the host port {}",
    "alias": "have the alias {}",
    "name": "be created",
}
_OBSTACLES = {
    "publish": "{} publishes it; choose another port, or take it from that service",
    "host": "{} has it as a host port; choose another port, or take it from that service",
    "dynamic": "{} was given it as a free port; choose one outside "
    f"{DYNAMIC_PORTS[0]}-{DYNAMIC_PORTS[-1]}, or restart that task",
    "alias": "{} has that name as an alias; choose another name, or take it from that service",
    "name": "{} has that name; choose another",
}


class Clash(NamedTuple):
    wanted: Use
    held_as: str
    holder: str
    """The key of a service, or of the task that has a dynamic port."""

    def explain(self, key: str, may_see: Callable[[str], bool] | None = None) -> str:
        """To the service `key`. A holder in another namespace is named only if `may_see` that."""
        (own, _, name), (field, value) = key.partition("/"), self.wanted
        namespace, _, holder = self.holder.partition("/")
        noun = "task" if self.held_as == "dynamic" else "service"
        if namespace == own:
            who = f"the {noun} {holder}"
        elif may_see and may_see(namespace):
            who = f"the {noun} {self.holder}"
        else:
            who = f"a {noun} in another namespace"
        wish = _WISHES[field].format(quoted(value.partition("/")[2]) if field == "alias" else value)
        return f"{name} cannot {wish}: {_OBSTACLES[self.held_as].format(who)}"


def _uses(key: str, spec: ServiceSpec) -> Iterator[Use]:
    yield Use("name", key)
    for alias in spec.task.network.aliases:
        yield Use("alias", f"{key.partition('/')[0]}/{alias}")
    for port in spec.task.ports.values():
        if port.published:
            yield Use("publish", port.published)
        if port.fixed:
            yield Use("host", port.fixed)


class Users(Index):
    """By each port and name, the services whose spec uses it."""

    kinds = (Service,)

    def __init__(self) -> None:
        self.of: dict[Use, set[str]] = {}

    def update(self, old: Service | None, new: Service | None) -> None:
        if not (old and new and old.spec is new.spec):
            for service, step in ((old, -1), (new, +1)):
                if service:
                    self.count(service.metadata.key, service.spec, step)

    def count(self, key: str, spec: ServiceSpec, step: int) -> None:
        for use in _uses(key, spec):
            add_or_discard(self.of, use, key, step)


def clashes(view: View, wanted: Mapping[str, ServiceSpec]) -> Iterator[tuple[str, Clash]]:
    """Each service's key with what is in its way, if these specs are stored in one commit.

    What a service has already is never in its way, so an old clash holds up no other change.
    """
    stored, asked = view.index(Users).of, Users()
    for key, spec in wanted.items():
        asked.count(key, spec, +1)

    def keeps(key: str) -> bool:
        """A multi-region service lets go only when its rollout reaches this region."""
        return key not in wanted or wanted[key].multiregion is not None

    def obstacles(key: str, use: Use) -> Iterator[Clash]:
        for field in _RIVALS[use.field]:
            rival = Use(field, use.value)
            holders = {*filter(keeps, stored.get(rival, ())), *asked.of.get(rival, ())} - {key}
            yield from (Clash(use, field, holder) for holder in sorted(holders))
        if use.field == "publish":
            yield from (Clash(use, "dynamic", task) for task in _given(view, use.value, stored))

    for key, spec in wanted.items():
        for use in _uses(key, spec):
            if key not in stored.get(use, ()) and (clash := next(obstacles(key, use), None)):
                yield key, clash


def _given(view: View, port: str, stored: Mapping[Use, set[str]]) -> Iterable[str]:
    """The tasks that hold it as a dynamic port. Few publish in that range, so this may scan."""
    number, _, protocol = port.partition("/")
    if int(number) not in DYNAMIC_PORTS:
        return ()
    fixed_by = stored.get(Use("host", port), ())
    return sorted(
        key
        for key, task in view.all(Task).items()
        if task.placement and not task.finished and task.service_key not in fixed_by
        if (int(number), protocol) in task.placement.host_ports()
    )


def refuse_clashes(
    view: View, wanted: Mapping[str, ServiceSpec], may_see: Callable[[str], bool] | None = None
) -> None:
    if found := [clash.explain(key, may_see) for key, clash in clashes(view, wanted)]:
        raise NotAllowed(". ".join(found[:_MOST_TOLD]))


def without_taken(view: View, key: str, spec: ServiceSpec) -> ServiceSpec:
    """The spec, less the published ports and aliases that other services have taken."""
    taken, task = {clash.wanted for _, clash in clashes(view, {key: spec})}, spec.task
    if not taken:
        return spec
    namespace = key.partition("/")[0]
    aliases = (a for a in task.network.aliases if Use("alias", f"{namespace}/{a}") not in taken)
    ports = {
        name: replace(port, publish=None) if Use("publish", port.published or "") in taken else port
        for name, port in task.ports.items()
    }
    network = replace(task.network, aliases=tuple(aliases))
    return replace(spec, task=replace(task, ports=ports, network=network))
