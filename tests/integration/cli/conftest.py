from tests.support.cli.fixtures import covey, offline

__all__ = ["covey", "offline"]
