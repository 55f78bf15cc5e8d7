from ipaddress import IPv4Network

import pytest

from covey.agent.network.mesh.iptables import corrections
from covey.agent.network.mesh.layout import Remote
from covey.agent.network.mesh.routes import overlap
from covey.agent.network.mesh.wireguard import peer_changes


@pytest.mark.parametrize(
    ("route", "refused"),
    [
        ({"dst": "10.0.0.0/8", "dev": "eth1"}, True),
        ({"dst": "10.201.3.4", "dev": "lo"}, True),
        ({"dst": "default", "gateway": "10.200.0.1", "dev": "eth0"}, True),
        ({"dst": "default", "gateway": "10.0.0.1", "dev": "eth0"}, False),
        ({"dst": "0.0.0.0/1", "dev": "tun0"}, False),
        ({"dst": "10.200.1.1", "dev": "lo"}, False),
        ({"dst": "10.200.0.0/14", "protocol": "77"}, False),
    ],
)
def test_which_routes_overlap(route, refused):
    problem = overlap({"SETTING": IPv4Network("10.200.0.0/14")}, [route], ["10.200.1.1"])
    assert bool(problem) == refused
    assert not problem or (route["dst"] in problem and "SETTING" in problem)


def test_iptables_gets_rules_only_where_it_could_drop_and_after_the_operators():
    assert list(corrections("-P INPUT ACCEPT\n-P FORWARD ACCEPT\n")) == []
    listing = "-P FORWARD ACCEPT\n-A FORWARD -j DOCKER-USER\n-A FORWARD -j REJECT\n"
    inserted = list(corrections(listing))
    assert [command.split()[:3] for command in inserted] == [["-I", "FORWARD", "2"]] * 2
    listing += "".join(f"-A FORWARD {command.split(maxsplit=3)[3]}\n" for command in inserted)
    assert list(corrections(listing)) == []
    assert [command[:2] for command in corrections(listing, wanted=False)] == ["-D"] * 2


def test_rules_that_have_landed_ahead_of_the_operators_are_moved_behind_them():
    rules = [command.split(maxsplit=3)[3] for command in corrections("-P FORWARD DROP")]
    listing = "".join(f"-A FORWARD {rule}\n" for rule in (*rules, "-j DOCKER-USER"))
    assert list(corrections(listing)) == [
        *(f"-I FORWARD 4 {rule}" for rule in rules),
        *(f"-D FORWARD {rule}" for rule in rules),
    ]


def test_wireguard_keeps_an_endpoint_that_it_has_learnt():
    def changes(address, given):
        fields = {"subnet": "10.200.2.0/24", "gateway": "10.200.2.1", "zone": 1, "mtu": 1420}
        dump = ["KEY (none) 203.0.113.9:4444 10.200.2.0/24 0 0 0 25"]
        return peer_changes(dump, [Remote(address=address, public_key="KEY", **fields)], 7, given)

    first, given = changes("192.0.2.12", {})
    assert first == [["peer", "KEY", "endpoint", "192.0.2.12:7"]]
    assert changes("192.0.2.12", given)[0] == changes(None, given)[0] == []
    assert changes("2001:db8::1", given)[0] == [["peer", "KEY", "endpoint", "[2001:db8::1]:7"]]
