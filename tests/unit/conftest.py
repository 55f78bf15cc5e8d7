from tests.support.controllers.world import world
from tests.support.paths import short_path
