from tests.support.agent.node import idle_node, node
