from tests.support.bus.peer import connect, settings
