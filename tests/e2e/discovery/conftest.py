from tests.support.discovery.fixtures import start_traefik

__all__ = ["start_traefik"]
