from tests.support.servers.local import redis_server
