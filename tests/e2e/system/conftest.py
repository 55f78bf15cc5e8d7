from tests.support.system.fixtures import spawn

__all__ = ["spawn"]
