"""The identity that every stored object carries."""

from dataclasses import field
from datetime import datetime

from covey.schemas.base import model

DEFAULT_NAMESPACE = "default"
SERVICE = "Service"


@model
class Owner:
    """The object that another belongs to, in the same namespace. Deleting it deletes the other."""

    kind: str
    name: str
    uid: str


@model
class Metadata:
    name: str
    namespace: str | None = None
    uid: str = ""
    revision: int | None = None
    """The commit that last changed any part of the object. The API fills it in when serving."""
    generation: int | None = None
    labels: dict[str, str] = field(default_factory=dict[str, str])
    owner: Owner | None = None
    created_at: datetime | None = None
    changed_by: str | None = None
    """The token that asked for the latest change, status apart. None if Covey acted by itself."""

    @property
    def key(self) -> str:
        """What names the object among those of its kind."""
        return object_key(self.namespace, self.name)

    @property
    def owner_key(self) -> str:
        kind, name = (self.owner.kind, self.owner.name) if self.owner else (SERVICE, "")
        return owner_key(kind, self.namespace, name)

    @property
    def owner_kind(self) -> str | None:
        return self.owner.kind if self.owner else None

    @property
    def owner_uid(self) -> str:
        return self.owner.uid if self.owner else ""


def object_key(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def owner_key(kind: str, namespace: str | None, name: str) -> str:
    """Names an owner among those of all kinds, as in `Run/default/web`.

    A Service's is its plain key, `default/web`, which stored claims and nodes' records hold.
    """
    key = object_key(namespace, name)
    return key if kind == SERVICE else f"{kind}/{key}"
