"""How the value of a secret or a config sits in the side hash."""

from covey.bus.crypto.keyring import KeyProblem, Keyring
from covey.schemas.objects.secrets import ContentRevision

_PLAIN = b"="
"""Starts a config, since the side hash cannot hold an empty value."""


def seal_value(revision: ContentRevision, value: bytes, keyring: Keyring) -> bytes:
    return keyring.encrypt(_identity(revision), value) if revision.spec.key else _PLAIN + value


def open_value(revision: ContentRevision, stored: bytes | None, keyring: Keyring) -> bytes:
    if stored is None:
        raise KeyProblem("its stored value is gone; set it again")
    if revision.spec.key:
        return keyring.decrypt(_identity(revision), stored)
    return stored.removeprefix(_PLAIN)


def _identity(revision: ContentRevision) -> str:
    return f"{revision.spec.namespace}/{revision.spec.content}/{revision.metadata.name}"
