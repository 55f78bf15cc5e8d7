from tests.support.api.regions import settings
