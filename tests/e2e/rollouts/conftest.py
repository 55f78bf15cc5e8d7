from tests.support.rollouts.fixtures import spawn

__all__ = ["spawn"]
