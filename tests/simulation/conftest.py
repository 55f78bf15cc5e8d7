from tests.support.servers.local import redis_server
from tests.support.simulation.scripted import start_region
