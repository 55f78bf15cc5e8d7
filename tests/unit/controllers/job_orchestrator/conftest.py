from tests.support.controllers.jobs import world
