"""What a token's stream of events shows, and when it ends."""

import asyncio
from contextlib import aclosing

import pytest

from covey.client import Client, Unauthorized
from covey.schemas import Config
from covey.schemas.objects.token import Role


async def test_a_stream_has_only_its_namespaces_and_ends_with_its_token(cluster):
    async with Client(cluster.url, cluster.token, timeout=90) as admin:
        issued = await admin.create_token("streamer", Role.DEPLOYER, namespaces=["streamed"])
        for namespace in ("unstreamed", "streamed"):
            await admin.set_config("note", "1", namespace=namespace)
        async with (
            Client(cluster.url, issued.token, timeout=90) as holder,
            aclosing(holder.events(recent=1000, kind=[Config])) as feed,
            asyncio.timeout(90),
        ):
            assert (await anext(e async for e in feed if e.subject)).subject == "streamed/note"
            await admin.revoke_token("streamer")
            for namespace in ("unstreamed", "streamed"):
                await admin.delete(Config, "note", namespace=namespace)
            with pytest.raises(Unauthorized, match="revoked"):
                await anext(feed)
