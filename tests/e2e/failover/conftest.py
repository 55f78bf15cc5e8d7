from tests.support.cluster.external_servers import start_plane
from tests.support.servers.replicated import new_redises, stack
