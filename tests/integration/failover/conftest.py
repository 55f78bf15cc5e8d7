from tests.support.failover.fixtures import new_redises, stack, start_plane

__all__ = ["new_redises", "stack", "start_plane"]
