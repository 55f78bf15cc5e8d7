"""What a `Client` raises. All are `CoveyError`s."""

from covey.schemas import CoveyError
from covey.schemas.manifest.problems import Problem


class ClientError(CoveyError):
    """A request did not succeed."""


class Unavailable(ClientError):
    """The API, or something behind it, cannot be reached. A write may or may not have landed."""


class UnknownAuthority(Unavailable):
    """No CA file was named, and the system does not trust the API's certificate."""

    def __init__(self, fault: str) -> None:
        advice = "name its CA's certificate with COVEY_CA_FILE or `covey login --ca FILE`"
        super().__init__(f"{fault}; {advice}")
        self.fault = fault


class Refused(ClientError):
    """The API answered no, and changed nothing."""

    def __init__(self, message: str, status: int, problems: tuple[Problem, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.problems = problems


class Unauthorized(Refused):
    """The token is not valid, has expired or was revoked."""


class Forbidden(Refused):
    """The token is valid, but its role or its namespaces do not allow that."""


class NotFound(Refused):
    """There is no such object."""


class Invalid(Refused):
    """The request is not well formed. `problems` has each fault."""


class Conflict(Refused):
    """The request cannot be done to the object as it stands."""


class Gone(Refused):
    """The feed cannot go on from that position without a gap. List again."""


class TimedOut(ClientError, TimeoutError):
    """What was waited for did not happen in time."""


REFUSALS: dict[int, type[Refused]] = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    413: Invalid,
    422: Invalid,
}
"""By HTTP status."""
