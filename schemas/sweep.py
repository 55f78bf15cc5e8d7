"""An operator's request to the reaper."""

from .base import model
from .metadata import Metadata


@model
class Sweep:
    """While one exists, the reaper keeps no more history than it must. Then it deletes this."""

    metadata: Metadata
