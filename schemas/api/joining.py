"""Inviting a machine to become a node."""

from covey.schemas.base import model


@model
class NodeInvitationAnswer:
    invitation: str
    """For `covey agent --join`. It holds credentials."""
