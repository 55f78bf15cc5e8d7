from tests.support.api.regions import settings
from tests.support.api.server import api, client, controllers, http
from tests.support.cli.command import covey, offline
