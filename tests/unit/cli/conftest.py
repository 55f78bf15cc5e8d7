from tests.support.cli.command import offline
