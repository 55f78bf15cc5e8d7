"""A slot's named volume: a directory on one node, which pins the slot there."""

from .base import model
from .metadata import Metadata


@model
class VolumeSpec:
    service: str
    slot: int | None = None
    """None for a global service, whose slot is the node."""
    name: str
    node: str


@model
class Volume:
    """It outlives its service, and a new service of the same name finds it again."""

    metadata: Metadata
    spec: VolumeSpec
