"""`covey nats-config`."""

from covey.bus.messaging.permissions import authorization_block
from covey.common.settings import ProcessSettings


def nats_config(*, region: str | None = None) -> None:
    """Print the authorization block for a NATS that you configure yourself.

    NATS reads the passwords from COVEY_NATS_CONTROL_PASSWORD, and likewise for AGENT, SUBSCRIBER
    and PEER. It parses them, so use letters and digits, and begin each with a letter.

    Args:
        region: The region's name. [COVEY_REGION]
    """
    print(authorization_block(ProcessSettings.load(region=region).region), end="")
