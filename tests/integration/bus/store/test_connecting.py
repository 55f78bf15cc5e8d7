"""Redis's URLs: Sentinel, passwords and TLS."""

import pytest

from covey.bus.errors import Unavailable
from covey.bus.store.client import Store
from covey.schemas import CoveyError
from tests.support.servers.replicated import PASSWORD, answered, certify
from tests.support.waiting import until


async def write(url, **options):
    store = Store(url, **options)
    try:
        return await store.private_or("greeting", b"hello")
    finally:
        await store.close()


async def fails_with(words, url, **options):
    """A busy machine can make it time out first."""

    async def said():
        with pytest.raises(Unavailable) as raised:
            await write(url, **options)
        assert PASSWORD not in str(raised.value)
        return words in str(raised.value)

    await until(said)


@pytest.mark.parametrize(
    ("password", "sentinels_password", "query"),
    [
        (None, None, ""),
        (PASSWORD, None, ""),
        (PASSWORD, "another", "?sentinel_password=another"),
    ],
)
async def test_the_master_is_found_past_a_dead_sentinel(
    new_redises, free_port, password, sentinels_password, query
):
    redises = new_redises(password=password).start(0).watch(1, sentinels_password)
    url = redises.url.replace("localhost", f"127.0.0.1:{free_port()},localhost") + query
    assert await answered(lambda: write(url)) == b"hello"
    with redises.client(redises.first) as master:
        assert master.hget("covey:private", "greeting") == b"hello"


async def test_each_sentinels_answer_is_passed_on(new_redises):
    url = new_redises().start(0).watch(1).url
    await fails_with(
        "No master found for 'other'; a Sentinel that", url.replace("/covey", "/other")
    )
    await fails_with("invalid username-password", url.replace(PASSWORD, "wrong"))


async def test_certificates_are_verified(new_redises, tmp_path):
    redises = new_redises(tls=True).start(0)
    direct = redises.url
    for url in (direct, redises.watch(1).url):
        assert await answered(lambda url=url: write(url, ca_file=redises.ca_file)) == b"hello"
        await fails_with("certificate verify failed", url, ca_file=certify(tmp_path))
        by_address = url.replace("localhost", "127.0.0.1")
        await fails_with("mismatch", by_address, ca_file=redises.ca_file)
    with pytest.raises(CoveyError, match="COVEY_CA_FILE: cannot use"):
        Store(direct, ca_file=tmp_path / "missing")
