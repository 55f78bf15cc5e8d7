"""The terms in which `kinds.py` describes a kind."""

from collections.abc import Callable, Mapping, Set
from dataclasses import Field, dataclass, fields
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol

from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.names import check_name
from covey.schemas.objects.token import Grant, Role

API = "api"
"""The one writer that needs no lease: any number of copies may serve requests."""


class AnyManifest(Protocol):
    """What users apply, of any kind."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def kind(self) -> str: ...
    @property
    def metadata(self) -> ManifestMetadata: ...
    @property
    def spec(self) -> object: ...


class Access(StrEnum):
    """Which tokens may do something. Each is also held to its own namespaces."""

    OPEN = "open"
    """No token is needed."""
    READ = "read"
    READ_ALL = "read-all"
    """A token that covers every namespace."""
    DEPLOY = "deploy"
    """An admin or a deployer."""
    ADMIN = "admin"

    def allows(self, grant: Grant) -> bool:
        match self:
            case Access.OPEN | Access.READ:
                return True
            case Access.READ_ALL:
                return not grant.namespaces
            case Access.DEPLOY:
                return grant.role is not Role.VIEWER
            case Access.ADMIN:
                return grant.role is Role.ADMIN


Writers = Mapping[str, Set[str]]
"""By part, the processes that may write it."""


class Ownership(NamedTuple):
    """Who may write which part. The commit script holds every writer to it."""

    create: Writers
    update: Writers
    delete: Set[str]
    handover: tuple[str, Writers] | None = None
    """Once this part has been written, these writers take the place of `update`."""


def written_by_users(**other_parts: str) -> Ownership:
    """The API owns `metadata` and `spec`, and the named controllers the other parts."""
    own = {"metadata": {API}, "spec": {API}}
    return Ownership(own, own | {part: {name} for part, name in other_parts.items()}, {API})


class Column(NamedTuple):
    """One column of a list. Every list also has the name and the age."""

    heading: str
    path: str
    """Where the value is in the object's JSON, such as `spec.replicas`."""
    wide: bool = False
    """`covey get` shows it only with `-o wide`."""
    age: bool = False
    """The value is a time, and is shown as how long ago that was."""


@dataclass(frozen=True)
class KindInfo:
    """A kind that is stored and backed up, and that users do not see as objects."""

    model: type[Any]
    ownership: Ownership
    owner: bool = False
    """Whether objects can name one as their `metadata.owner`. Deleting it then deletes them."""

    def __post_init__(self) -> None:
        rule, parts = self.ownership, {part.name for part in fields(self.model)}
        if unknown := {*rule.create, *rule.update} - parts:
            raise TypeError(f"{self.model.__name__} has no part {min(unknown)}")


@dataclass(frozen=True, kw_only=True)
class Resource(KindInfo):
    """A kind that users can also get, list, describe and watch."""

    plural: str
    short_names: tuple[str, ...] = ()
    namespaced: bool = True
    read: Access = Access.READ
    write: Access | None = None
    """Who may delete one, and apply it if it has a manifest. None is nobody."""
    manifest: type[AnyManifest] | None = None
    """With one it can be applied, which stores the manifest's labels and `spec`."""
    columns: tuple[Column, ...] = ()
    check_name: Callable[[str], str] = check_name

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.manifest and not (self.write and self.namespaced):
            raise TypeError(f"{self.plural} have a manifest, so they need `write` and a namespace")

    @property
    def singular(self) -> str:
        return self.model.__name__.lower()
