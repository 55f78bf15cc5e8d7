from tests.support.agent.fixtures import idle_node, node

__all__ = ["idle_node", "node"]
