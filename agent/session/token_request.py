"""Asking the dispatcher for a join token, so that a node need not hold the cluster's seed."""

import asyncio

import structlog

from covey.agent.settings import AgentSettings
from covey.bus.crypto.sealing import TOKEN
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.common.background import first_to_end, wait_for_event

log = structlog.get_logger()

_RETRY = 1.0


async def fetch_join_token(settings: AgentSettings) -> str:
    """It waits for as long as it takes. NATS lets only the control plane answer."""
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
