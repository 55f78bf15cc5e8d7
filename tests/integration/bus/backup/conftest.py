from tests.support.backup.store import redis_client, store
