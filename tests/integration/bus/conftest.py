from tests.support.bus.peer import connect, peer, redis, settings
