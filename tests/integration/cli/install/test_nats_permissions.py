"""What NATS lets each user do, and whom Covey's connections trust."""

import asyncio
import os
import subprocess

import nats
import pytest
from structlog.testing import capture_logs

from covey.bus.messaging import subjects
from covey.bus.messaging.client import Messenger
from covey.bus.messaging.permissions import USERS
from covey.cli.commands.nats_config import nats_config
from covey.cli.dev.servers import NATS, find_programs
from covey.common.tls import client_context, with_authority
from covey.schemas.api.events import stream_name
from tests.support.waiting import running, until

STREAM = stream_name("local")
PUBLISHERS = {
    subjects.commits("local"): {"control"},
    subjects.to_node("local", "node-1"): {"control"},
    subjects.to_dispatcher("local", "node-1"): {"control", "agent"},
    subjects.node_queries("local"): {"control"},
    subjects.echo("local", "x"): {"control"},
    subjects.event("local", "task", "default", "web"): {"control"},
    subjects.from_peer("local", "sync", "west"): {"control", "peer"},
    f"{subjects.peer_inbox('local')}.x.y": {"control"},
    f"{subjects.CONTROL_INBOX}.x.y": {"control"},
    f"$JS.API.STREAM.INFO.{STREAM}": {"control", "subscriber"},
    f"$JS.API.STREAM.PURGE.{STREAM}": {"control"},
    f"$JS.API.STREAM.DELETE.{STREAM}": {"control"},
    subjects.to_dispatcher("west", "node-1"): set(),
}
LISTENERS = {
    subjects.commits("local"): {"control"},
    subjects.to_node("local", "node-1"): {"control", "agent"},
    subjects.to_dispatcher("local", "node-1"): {"control"},
    subjects.node_queries("local"): {"control"},
    subjects.events("local"): {"control", "subscriber"},
    subjects.from_peer("local", "*", "*"): {"control"},
    f"{subjects.peer_inbox('local')}.x.*": {"control", "peer"},
    f"{subjects.CONTROL_INBOX}.>": {"control"},
    "_INBOX.>": {"subscriber"},
    ">": set(),
}


async def refusals(url, tls):
    """The subjects that the user may not publish to, and those it may not subscribe to."""
    errors = []

    async def note(error):
        errors.append(str(error))

    def refused(verb, names):
        return {name for name in names if any(f'{verb} to "{name.lower()}"' in e for e in errors)}

    client = await nats.connect(url, tls=tls, error_cb=note, connect_timeout=30)
    try:
        for subject in LISTENERS:
            await client.subscribe(subject)
        for subject in [*PUBLISHERS, "last"]:
            await client.publish(subject, b"")
        await until(lambda: refused("publish", ["last"]))
    finally:
        await client.close()
    return refused("publish", PUBLISHERS), refused("subscription", LISTENERS)


def forbidden(user):
    return tuple(
        {subject for subject, users in table.items() if user not in users}
        for table in (PUBLISHERS, LISTENERS)
    )


async def test_each_user_of_an_installation_may_do_only_its_own_job(install):
    site = install("nats")
    for user in USERS:
        assert await refusals(site.nats_url(user), client_context(site.ca)) == forbidden(user), user


async def test_a_dev_cluster_has_the_same_permissions(nats_server):
    for user in USERS:
        url = nats_server.config.url_for(user)
        assert await refusals(url, None) == forbidden(user), user


def test_nats_takes_the_printed_block_only_with_every_password(tmp_path, capsys):
    nats_config(region="east")
    path = tmp_path / "nats.conf"
    path.write_text(capsys.readouterr().out)
    assert "covey.east.up.*" in path.read_text()
    passwords = {f"COVEY_NATS_{user.upper()}_PASSWORD": f"p{user}" for user in USERS}

    def accepted():
        command = [*find_programs(NATS), "-t", "--config", path]
        return subprocess.run(command, env=os.environ | passwords, check=False).returncode == 0

    assert accepted()
    passwords.popitem()
    assert not accepted()


async def complaint(messenger):
    with capture_logs() as logs:
        async with running(messenger.run()):
            await until(lambda: any("imeout" not in e.get("problem", "imeout") for e in logs))
    assert not any(entry["event"] == "connected to NATS" for entry in logs)
    return logs[-1]["problem"]


async def test_a_connection_needs_the_right_authority_and_password(install):
    site, other = install("nats"), install(region="west")
    url = site.nats_url("peer")
    assert "not trusted" in await complaint(Messenger(url, "test", other.ca))
    assert "not trusted" in await complaint(Messenger(url, "test"))
    guessed = url.replace("peer:", "peer:x")
    assert "Authorization" in await complaint(Messenger(guessed, "test", site.ca))
    # A peer trusts the authority in the URL, whichever is its own.
    peer = Messenger(with_authority(url, site.ca), "test", other.ca)
    async with running(peer.run()):
        await asyncio.wait_for(peer.connected.wait(), 30)


async def test_a_tls_url_never_falls_back_to_plain_text(install, nats_server):
    url = nats_server.url.replace("nats://", "tls://")
    assert "secure connection" in await complaint(Messenger(url, "test", install().ca))


def test_a_url_carries_certificates_and_never_a_key(install, tmp_path):
    site, both = install(), tmp_path / "both.pem"
    both.write_text(site.ca.read_text() + (site.root / "ca/ca.key").read_text())
    assert with_authority("tls://nats", both) == with_authority("tls://nats", site.ca)
    with pytest.raises(ValueError, match="not a certificate"):
        Messenger("tls://nats#ca=AAAA", "test")
