from tests.support.controllers.fixtures import world
from tests.support.controllers.scheduler_fixtures import fleet
from tests.support.dispatcher.fixtures import start_plane

__all__ = ["fleet", "start_plane", "world"]
