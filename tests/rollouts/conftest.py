from tests.system.conftest import spawn

__all__ = ["spawn"]
