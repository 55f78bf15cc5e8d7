from tests.support.api.server import api, client, controllers, http, settings
