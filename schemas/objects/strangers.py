"""The dispatcher's record of nodes that belong to another store."""

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata

STRANGERS = "dispatcher"
"""The name of the one `Strangers`."""


@model
class StrangersSpec:
    nodes: tuple[str, ...] = ()
    """The nodes of another store that are asking to join, up to 100 of them."""
    store_lost: bool = False
    """This store had no nodes when they first asked, so it has probably replaced their store."""


@model
class Strangers:
    metadata: Metadata
    spec: StrangersSpec
