from tests.support.agent.node import idle_node, node
from tests.support.docker.containers import rig
from tests.support.paths import short_path
