from tests.support.cli.fixtures import offline

__all__ = ["offline"]
