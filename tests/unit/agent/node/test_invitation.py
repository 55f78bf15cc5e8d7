"""What an agent makes of an invitation, now and at later starts."""

from dataclasses import replace

import pytest

from covey.agent.node.identity import load_identity
from covey.agent.node.invitation import check_invitation, keep_invitation, with_invitation
from covey.agent.settings import AgentSettings
from covey.bus.crypto.invitation import NodeInvitation
from covey.bus.crypto.sealing import JoinToken
from covey.cli.install.certificates import authority
from covey.common.tls import with_authority
from covey.schemas import CoveyError
from tests.support.objects import START

INVITATION = NodeInvitation("east", "tls://agent:pw@nats:4222", JoinToken.from_seed("a" * 32))


def test_a_later_start_needs_nothing_and_what_it_is_given_wins(tmp_path):
    ca = tmp_path / "ca.crt"
    ca.write_text(authority(None, "east", START).certificate_pem)
    invitation = INVITATION._replace(nats_url=with_authority(INVITATION.nats_url, ca))
    keep_invitation(AgentSettings(join=str(invitation), node_name="rack-1"), tmp_path)
    assert (tmp_path / "invitation.json").stat().st_mode & 0o077 == 0
    later = with_invitation(AgentSettings(), tmp_path)
    assert (later.region, later.nats_url, later.node_name) == (
        "east",
        invitation.nats_url,
        "rack-1",
    )
    moved = with_invitation(AgentSettings(nats_url="tls://other"), tmp_path)
    assert moved.nats_url == with_authority("tls://other", ca)


def test_a_joined_node_takes_a_new_secret_but_not_another_cluster(tmp_path):
    identity = replace(load_identity(tmp_path, "a", str(INVITATION.token)), joined=True)
    identity.save(tmp_path)
    rotated = INVITATION.token._replace(secret=b"n" * 16)
    assert load_identity(tmp_path, "a", str(rotated._replace(cluster=b"x" * 8))).token == rotated
    foreign = INVITATION._replace(token=JoinToken.from_seed("b" * 32))
    with pytest.raises(CoveyError, match="another cluster"):
        check_invitation(AgentSettings(join=str(foreign)), identity, tmp_path)


@pytest.mark.parametrize("text", ["", "é", "NDI", str(INVITATION)[:-9], str(INVITATION.token)])
def test_a_broken_invitation_says_where_to_get_one(text):
    with pytest.raises(CoveyError, match="covey node invite"):
        NodeInvitation.parse(text)
