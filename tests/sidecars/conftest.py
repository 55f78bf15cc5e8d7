from tests.agent.conftest import idle_node, node

__all__ = ["idle_node", "node"]
