"""Clients with a token of each role."""

import pytest

from covey.client import Client
from covey.schemas.objects.token import Role


@pytest.fixture
async def bearer(client, settings):
    """Makes a token, and gives a client that has it. Its text is the client's `text`."""
    made = []

    async def make(name, role, *namespaces, **options):
        issued = await client.create_token(name, Role(role), namespaces=namespaces, **options)
        made.append(holder := Client(f"http://{settings.listen}", issued.token, timeout=90))
        holder.text = issued.token
        holder.headers = {"Authorization": f"Bearer {issued.token}"}
        return holder

    yield make
    for holder in made:
        await holder.close()
