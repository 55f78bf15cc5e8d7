from tests.support.backup.fixtures import idle_node, node, raw, store

__all__ = ["idle_node", "node", "raw", "store"]
