from tests.support.controllers.fleet import fleet
from tests.support.controllers.world import world
from tests.support.simulation.scripted import start_plane
