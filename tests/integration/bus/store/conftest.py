from tests.support.servers.replicated import new_redises, stack
