"""All that a new machine needs in order to join, as one word that is safe in any shell."""

import base64
import json
from typing import NamedTuple, Self

from covey.bus.crypto.sealing import JoinToken
from covey.common.tls import split_authority
from covey.schemas import CoveyError
from covey.schemas.names import check_name

_PREFIX = "covey-join1."


class NodeInvitation(NamedTuple):
    region: str
    nats_url: str
    """With the agents' credentials, and the authority to trust."""
    token: JoinToken

    def __str__(self) -> str:
        packed = json.dumps([self.region, self.nats_url, str(self.token)]).encode()
        return _PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            packed = base64.urlsafe_b64decode(text.strip().removeprefix(_PREFIX) + "==")
            region, nats_url, token = map(str, json.loads(packed))
            split_authority(nats_url)
            return cls(check_name(region), nats_url, JoinToken.parse(token))
        except (ValueError, TypeError, CoveyError):
            raise CoveyError(
                "--join or COVEY_JOIN is not a whole invitation; `covey node invite` prints one"
            ) from None
