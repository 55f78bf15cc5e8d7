from tests.support.controllers.regions import deployed, regions
