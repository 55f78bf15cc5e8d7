from tests.support.cluster.runs import new_work
from tests.support.cluster.split import shared_split, split, start_split
from tests.support.servers.replicated import new_redises, stack
