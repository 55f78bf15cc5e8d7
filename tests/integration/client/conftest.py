from tests.support.api.events import feed, gather
from tests.support.api.server import api, client, controllers, http, settings
