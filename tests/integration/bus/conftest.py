from tests.support.bus.fixtures import connect, peer, redis, settings

__all__ = ["connect", "peer", "redis", "settings"]
