import asyncio
from datetime import timedelta

import pytest

from covey.api.main import run_api
from covey.client import Client, Conflict, Invalid, Unauthorized
from covey.common.background import cancel
from covey.schemas import Service
from covey.schemas.objects.token import Role, Token
from tests.support.objects import document


async def test_only_a_hash_is_stored_and_revoking_removes_it(client, http, bearer, controllers):
    holder = await bearer("ci", "deployer", "shop")
    secret = holder.text.rpartition("_")[2]
    [stored] = await client.tokens()
    assert stored.metadata.changed_by == "admin"
    hashed = await controllers.bus.private(stored.hash_id)
    records = b"".join(await controllers.bus.scan(Token)) + (await http.get("/v1/tokens")).content
    assert secret.encode() not in hashed + records
    assert hashed not in records

    forged = {"Authorization": f"Bearer covey_ci_{'0' * 64}"}
    assert (await http.get("/v1/whoami", headers=forged)).status_code == 401
    with pytest.raises(Conflict, match="already is a token ci"):
        await client.create_token("ci", Role.ADMIN)
    with pytest.raises(Conflict, match="COVEY_ADMIN_TOKEN"):
        await client.revoke_token("admin")
    for name, role, options in [
        ("admin", Role.VIEWER, {}),
        ("A b", Role.VIEWER, {}),
        ("x", Role.DEPLOYER, {}),
        ("x", Role.DEPLOYER, {"namespaces": [""]}),
        ("x", Role.ADMIN, {"namespaces": ["shop"]}),
        ("x", Role.VIEWER, {"expires_in": timedelta()}),
    ]:
        with pytest.raises(Invalid):
            await client.create_token(name, role, **options)

    await client.revoke_token("ci")
    assert await controllers.bus.private(stored.hash_id) is None
    await bearer("ci", "admin")
    with pytest.raises(Unauthorized, match="may have been revoked"):
        await holder.whoami()


async def test_an_expired_token_is_told_so(bearer):
    holder = await bearer("brief", "viewer", expires_in=timedelta(milliseconds=1))
    with pytest.raises(Unauthorized, match="the token brief expired at"):
        while True:
            await holder.whoami()


async def test_a_revocation_holds_at_once_on_another_copy(client, bearer, settings, free_port):
    other = settings.model_copy(update={"listen": f"127.0.0.1:{free_port()}"})
    serving = asyncio.create_task(run_api(other))
    text = (await bearer("eye", "viewer")).text
    await client.apply([document()])
    async with Client(f"http://{other.listen}", text, timeout=90) as holder:
        held = asyncio.create_task(holder.changed(await holder.get(Service, "web"), wait=60))
        await client.revoke_token("eye")
        with pytest.raises(Unauthorized):
            await holder.whoami()
        await client.scale("web", 2)
        with pytest.raises(Unauthorized):
            await held
    await cancel(serving)
