from tests.support.cli.command import covey, offline
