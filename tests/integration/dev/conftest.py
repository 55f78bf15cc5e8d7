from tests.support.dev.fixtures import new_cluster

__all__ = ["new_cluster"]
