from tests.support.backup.store import raw, store
