from tests.support.agent.node import idle_node, node
from tests.support.backup.store import raw, store
