from tests.support.network.backend_fixtures import mesh, new_mesh
