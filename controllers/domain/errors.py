"""The error that a decision raises to refuse a user's request."""

from covey.schemas import CoveyError


class NotAllowed(CoveyError):
    """The request is well formed, but cannot be done to the service as it stands."""
