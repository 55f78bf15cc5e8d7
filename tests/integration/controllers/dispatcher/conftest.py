from tests.support.backup.store import store
