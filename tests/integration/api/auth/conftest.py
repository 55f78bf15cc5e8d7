from tests.support.api.regions import settings
from tests.support.cli.command import offline
