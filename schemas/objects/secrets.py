"""Secrets and configs. The objects say what there is; the values are never in them."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from datetime import datetime

from covey.schemas.base import model
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.metadata import Metadata

MAX_VALUE_BYTES = 500 * 1024
TOO_LARGE = f"a secret or config may hold at most {MAX_VALUE_BYTES // 1024}Ki; nothing was changed"
HELD_KEYS = "dispatcher"
"""The name of the one `HeldKeys`."""

SecretValues = Mapping[str, bytes]
"""The values that one version of a service uses, by `secret_key` and `config_key`."""


@model
class ContentSpec:
    revision: str
    """Names the current value, which never changes."""
    updated_at: datetime


@model
class Secret:
    metadata: Metadata
    spec: ContentSpec


@model
class Config:
    metadata: Metadata
    spec: ContentSpec


@model
class RevisionSpec:
    namespace: str
    content: str
    """Its `secret_key` or `config_key`."""
    key: str | None = None
    """For a secret, the fingerprint of the key that encrypts it."""
    restored_at: datetime | None = None
    """When a version last took it up while it was not the current one."""


@model
class ContentRevision:
    """Records one value in the store's side hash. It is kept while current or in use."""

    metadata: Metadata
    spec: RevisionSpec

    @property
    def value_id(self) -> str:
        return f"content/{self.metadata.name}"


@model
class HeldKeysSpec:
    fingerprints: tuple[str, ...] = ()


@model
class HeldKeys:
    """The latest dispatcher's encryption keys. A rollout that needs any other does not begin."""

    metadata: Metadata
    spec: HeldKeysSpec


def check_value(value: bytes, *, allow_empty: bool, flag: str = "allowEmpty: true") -> bytes:
    """`flag` is how the caller's users allow an empty value."""
    if len(value) > MAX_VALUE_BYTES:
        raise ValueError(TOO_LARGE)
    if not (value.removeprefix(BOM_UTF8).strip() or allow_empty):
        what = "only white space, as from `echo` of an unset variable" if value else "empty"
        raise ValueError(f"the value is {what}; nothing was changed. If that is meant, add {flag}")
    return value


def secret_key(name: str) -> str:
    return f"secret/{name}"


def config_key(name: str) -> str:
    return f"config/{name}"


def is_secret(content: str) -> bool:
    return content.startswith(secret_key(""))


def content_key(kind: type[Secret | Config], name: str) -> str:
    return secret_key(name) if kind is Secret else config_key(name)


def spoken(content: str) -> str:
    """A `secret_key` or `config_key` for a message: `secret/db` becomes `secret db`."""
    return content.replace("/", " ", 1)


def keys_used(template: TaskTemplate) -> Iterator[str]:
    for program in template.programs.values():
        yield from (secret_key(use.name) for use in program.secrets)
        yield from (config_key(use.name) for use in program.configs)
        if program.pull_secret:
            yield secret_key(program.pull_secret)
