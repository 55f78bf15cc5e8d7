"""`extends`: lays a service over another, of the same file or of another."""

from collections.abc import Callable

from covey.compose.load.findings import Findings
from covey.compose.load.merging import merge
from covey.compose.load.schema import SERVICE
from covey.compose.load.values import DROPPED, Value
from covey.schemas.errors import closest, quoted
from covey.schemas.manifest.limits import MAX_DEPTH
from covey.schemas.manifest.rules import Path as KeyPath

OpenFile = Callable[[Value, KeyPath], Value | None]
"""The document at a path, in the long form, and the same one each time. None after a problem."""


def apply_extends(document: Value, open_file: OpenFile, findings: Findings) -> None:
    """In place."""

    def extend(services: Value, name: str, chain: tuple[Value, ...]) -> Value:
        service, at = services.fields[name], ("services", name, "extends")
        if not (extends := service.fields.get("extends")):
            return service
        if len(chain) == MAX_DEPTH:
            findings.stop(extends.origin, at, f"is nested deeper than the limit of {MAX_DEPTH}")
        base = base_of(services, extends, at, (*chain, service))
        del service.fields["extends"]
        if base:
            parts = list(base.walk())
            size = sum(len(part.data) for part in parts if isinstance(part.data, str))
            findings.spend(extends.origin, at, len(parts), size)
            own = service.holding(service.data)
            own.tag = None
            service.data = merge(base.copy(), own, SERVICE).data
        elif extends.tag is None:
            # Its image may be in what could not be extended.
            service.fields.setdefault("image", extends.holding(DROPPED))
        return service

    def base_of(
        services: Value, extends: Value, at: KeyPath, chain: tuple[Value, ...]
    ) -> Value | None:
        if extends.dropped or any(each.dropped for each in extends.fields.values()):
            return None
        if not extends.get("service"):
            return findings.problem(extends.origin, (*at, "service"), "is required")
        wanted, where = extends.fields["service"], "this file"
        if extends.get("file"):
            if not (other := open_file(extends.fields["file"], (*at, "file"))):
                return None
            services = other.fields.get("services") or other.derive({})
            where = extends.fields["file"].shown
        if not (base := services.fields.get(wanted.data)) or base.dropped:
            meant = closest(wanted.data, services.fields)
            advice = f"; did you mean {quoted(meant)}?" if meant else ""
            message = f"there is no service {wanted.shown} in {where}{advice}"
            return findings.problem(wanted.origin, at, message)
        if base in chain:
            message = f"{wanted.shown} leads back to this service; remove one extends of the cycle"
            return findings.problem(wanted.origin, at, message)
        return extend(services, wanted.data, chain)

    for services in document.find("services"):
        for name in services.fields:
            extend(services, name, ())
