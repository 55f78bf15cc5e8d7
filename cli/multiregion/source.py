"""Where news of a rollout comes from: one region's API and, when that falls silent, another's."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from covey.cli.config import client_file_regions
from covey.cli.output.text import warn
from covey.cli.wait.loop import Deadline
from covey.cli.wait.target import WaitTarget
from covey.client import Client, ClientError, Unavailable
from covey.schemas.api.regions import RegionalRollout

_ANSWER_SECONDS = 5
"""An API that takes longer is left for another, if there is one."""


class Source:
    def __init__(self, target: WaitTarget, clients: AsyncExitStack) -> None:
        self.target = target
        """It moves to whichever region is asked, so suggested commands name one that answers."""
        self._clients = clients

    async def next(self, known: RegionalRollout, deadline: Deadline) -> RegionalRollout:
        """The rollout once it differs from `known`, or after a moment."""
        return await deadline.ask(lambda: self._from_any(known, deadline.hold))

    async def _from_any(self, known: RegionalRollout, hold: float) -> RegionalRollout:
        try:
            return await self._ask(self.target.client, known.revision, hold)
        except Unavailable as error:
            if found := await self._move_on(known):
                warn(f"{self.target.label}: {error}; following in {found.region} instead")
                return found
            raise

    async def _move_on(self, known: RegionalRollout) -> RegionalRollout | None:
        apis = client_file_regions()
        for row in sorted(known.regions, key=lambda row: not row.reachable):
            if row.name == known.region or row.name not in apis:
                continue
            with suppress(ClientError):
                async with Client(*apis[row.name]) as client:
                    found = await self._ask(client, None, 0)
                if found.id.order >= known.id.order:  # Or it has not heard of this one yet.
                    client = await self._clients.enter_async_context(Client(*apis[row.name]))
                    self.target = replace(self.target, client=client, region=row.name)
                    return found
        return None

    async def _ask(self, client: Client, after: int | None, hold: float) -> RegionalRollout:
        name, namespace = self.target.name, self.target.namespace
        try:
            async with asyncio.timeout(hold + _ANSWER_SECONDS):
                return await client.regional_rollout(
                    name, namespace=namespace, after=after, wait=hold
                )
        except TimeoutError:
            raise Unavailable("the API did not answer in time") from None
