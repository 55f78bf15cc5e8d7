from tests.support.network.world import new_world, shared_world, world
