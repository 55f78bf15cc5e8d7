"""What a node remembers of itself."""

from covey.agent.node.identity import forget_if_removed, load_identity
from covey.bus.crypto.sealing import ClusterIdentity

CLUSTER = ClusterIdentity.load(ClusterIdentity.generate())


TOKEN = str(CLUSTER.join_token)


def test_only_a_removed_identity_is_forgotten(tmp_path):
    assert not forget_if_removed(tmp_path)
    identity = load_identity(tmp_path, "node-1", TOKEN)
    assert not forget_if_removed(tmp_path)
    assert load_identity(tmp_path, "node-1", None) == identity
