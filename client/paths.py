"""Where the API serves each object."""

from urllib.parse import quote

from covey.client.errors import ClientError, Invalid
from covey.schemas.errors import quoted
from covey.schemas.objects.kinds import RESOURCES, Kind


def plural(kind: Kind) -> str:
    if kind not in RESOURCES:
        raise ClientError(f"the API does not serve {kind.__name__} objects")
    return RESOURCES[kind].plural


def path_of(kind: Kind, namespace: str, name: str) -> str:
    collection = plural(kind)
    scope = f"/namespaces/{segment(namespace)}" if RESOURCES[kind].namespaced else ""
    return f"/v1{scope}/{collection}/{segment(name)}"


def segment(name: str) -> str:
    # Escaping is not enough: these would make the URL that of another route.
    if "/" in name or not name.strip("."):
        raise Invalid(f"{quoted(name)} is not a valid name", 400)
    return quote(name, safe="", errors="replace")
