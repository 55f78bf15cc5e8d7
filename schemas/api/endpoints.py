"""Where a service can be reached. The API derives these from ready tasks; none is ever stored."""

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata, object_key


@model
class Address:
    host: str
    port: int
    task: str
    node: str

    @property
    def authority(self) -> str:
        """HOST:PORT, as it is written in a URL."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@model
class Endpoints:
    """One entry of a service's `endpoints`. `metadata` has its name and the service's labels."""

    metadata: Metadata
    service: str
    tags: tuple[str, ...] = ()
    addresses: tuple[Address, ...] = ()

    @property
    def key(self) -> str:
        """Two services may each have an endpoint of one name, so `metadata.key` is not unique."""
        return object_key(self.metadata.namespace, f"{self.service}/{self.metadata.name}")
