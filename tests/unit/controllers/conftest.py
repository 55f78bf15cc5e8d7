from tests.support.controllers.fleet import fleet
from tests.support.simulation.scripted import start_region
