"""An operator's request to the reaper."""

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata


@model
class Sweep:
    """While one exists, the reaper keeps no more history than it must. Then it deletes this."""

    metadata: Metadata
