"""The cluster's identity in the store."""

from covey.bus.crypto.sealing import CLUSTER_IDENTITY, ClusterIdentity
from covey.bus.store.client import Store


async def cluster_identity(store: Store, seed: str | None) -> ClusterIdentity:
    """A store that has none is given one, which the seed decides if there is one."""
    stored = await store.private(CLUSTER_IDENTITY)
    stored = stored or await store.private_or(CLUSTER_IDENTITY, ClusterIdentity.generate(seed))
    return ClusterIdentity.load(stored)
