"""Values kept out of the log: the cluster's identity, and secrets' and configs' values."""

from covey.bus.crypto.keyring import KeyProblem, Keyring
from covey.bus.crypto.sealing import CLUSTER_IDENTITY, ClusterIdentity
from covey.bus.store.client import Store
from covey.schemas.objects.secrets import ContentRevision


async def cluster_identity(store: Store, seed: str | None) -> ClusterIdentity:
    """A store that has none is given one, which the seed decides if there is one."""
    stored = await store.private_or(CLUSTER_IDENTITY, ClusterIdentity.generate(seed))
    return ClusterIdentity.load(stored)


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
