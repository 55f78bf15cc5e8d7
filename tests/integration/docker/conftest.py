from tests.support.docker.fixtures import idle_node, node, rig, short_path

__all__ = ["idle_node", "node", "rig", "short_path"]
