"""What a node joins with: an invitation, or a token that it asks for.

The node keeps its invitation, so that later starts need no flags.
"""

import asyncio
from pathlib import Path

import structlog
from pydantic import ValidationError

from covey.agent.node.identity import Identity
from covey.agent.settings import AgentSettings
from covey.bus.crypto.invitation import NodeInvitation
from covey.bus.crypto.sealing import TOKEN
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.common.background import first_to_end, wait_for_event
from covey.common.files import replace_file
from covey.common.tls import with_authority_of
from covey.schemas import CoveyError
from covey.schemas.base import from_json, model, to_json

log = structlog.get_logger()

_FILE = "invitation.json"
_RETRY = 1.0


@model
class _StoredInvitation:
    invitation: str
    name: str | None = None
    """Only if it was given: a copy of the disk on another host must not pass for this node."""


def with_invitation(settings: AgentSettings, directory: Path) -> AgentSettings:
    """Fill in what was not given from the invitation: the given one, or else the kept one."""
    kept = _read(directory / _FILE)
    text = settings.join or (kept and kept.invitation)
    if not text:
        return settings
    invitation, given = NodeInvitation.parse(text), settings.model_fields_set
    offered = {"region": invitation.region, "join_token": str(invitation.token)}
    if kept and kept.name:
        offered["node_name"] = kept.name
    filled = {name: value for name, value in offered.items() if name not in given}
    if "nats_url" not in given:
        filled["nats_url"] = invitation.nats_url
    elif settings.ca_file is None:
        filled["nats_url"] = with_authority_of(settings.nats_url, invitation.nats_url)
    return settings.model_copy(update=filled)


def check_invitation(settings: AgentSettings, identity: Identity, directory: Path) -> None:
    given = settings.join and NodeInvitation.parse(settings.join)
    if given and identity.joined and given.token.public_key != identity.token.public_key:
        raise CoveyError(
            f"the invitation is to another cluster than the one that {identity.node} has joined; "
            f"to move the node, delete it there and then delete {directory}"
        )


def keep_invitation(settings: AgentSettings, directory: Path) -> None:
    if settings.join:
        name = settings.node_name if "node_name" in settings.model_fields_set else None
        kept = _StoredInvitation(invitation=settings.join, name=name)
        if kept != _read(directory / _FILE):
            replace_file(directory / _FILE, to_json(kept), sync=True)


def _read(path: Path) -> _StoredInvitation | None:
    try:
        return from_json(_StoredInvitation, path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise CoveyError(f"{path} is damaged; delete it, and give --join again") from None


async def fetch_join_token(settings: AgentSettings) -> str:
    """Ask the dispatcher for a join token, so that the node need not hold the cluster's seed.

    It waits for as long as that takes. NATS lets only the control plane answer.
    """
    region, node = settings.region, settings.node_name
    messenger = Messenger(settings.nats_url, f"agent/{node}", settings.ca_file)
    tokens, answered = list[str](), asyncio.Event()

    def take(message: Message) -> None:
        if message.data.startswith(TOKEN):
            tokens.append(message.data.removeprefix(TOKEN).decode())
            answered.set()

    async def ask() -> None:
        while not tokens:
            await messenger.connected.wait()
            messenger.send(subjects.to_dispatcher(region, node), TOKEN)
            await wait_for_event(answered, _RETRY)

    log.info("asking for a join token; the dispatcher must have COVEY_SHARE_JOIN_TOKEN")
    messenger.subscribe(subjects.to_node(region, node), take)
    await first_to_end(messenger.run(), ask())
    return tokens[0]
