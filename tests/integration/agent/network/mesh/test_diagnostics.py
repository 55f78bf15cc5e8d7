"""The test packets and the reading of a firewall, on real kernels' namespaces."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from covey.agent.network.mesh import probe
from covey.agent.network.mesh.diagnose_firewall import firewall_findings
from covey.agent.network.mesh.probe_path import try_paths
from covey.agent.network.table import Changed, Table
from covey.common.background import first_to_end
from covey.schemas.network import Peer, TableChange
from covey.schemas.objects.network import NetworkConfig
from tests.support.network.machine import Lan, Machine, why_unavailable
from tests.support.waiting import until


@pytest.fixture
def lan():
    if reason := why_unavailable("nft"):
        pytest.skip(reason)
    with closing(Lan(cold=True)) as made:
        yield made


@pytest.fixture
def pair(lan):
    return [Machine(lan, f"node-{n}", f"192.0.2.1{n}").power_on() for n in (1, 2)]


def at_once(*jobs):
    """Each job is a machine, and a coroutine to run in its network."""

    def run(job):
        with job[0].network():
            return asyncio.run(job[1])

    with ThreadPoolExecutor() as threads:
        return list(threads.map(run, jobs))


@pytest.mark.parametrize("prefix", ["192.0.2.", "2001:db8::"])
def test_each_direction_of_a_path_is_measured_by_itself(lan, pair, prefix):
    a, b = pair
    a.sh("ip address add 2001:db8::11/64 dev eth0 nodad")
    b.sh("ip address add 2001:db8::12/64 dev eth0 nodad")
    lan.router.sh("""nft 'add table bridge t
        add chain bridge t c { type filter hook forward priority 0; }
        add rule bridge t c meta length > 1410 drop'""")
    b.sh("""nft 'add table inet t
        add chain inet t c { type filter hook input priority 0; }
        add rule inet t c udp dport 7710 drop'""")
    at_a, at_b = at_once(
        (a, try_paths("id", "a", 7710, {"b": f"{prefix}12"})),
        (b, try_paths("id", "b", 7710, {"a": f"{prefix}11"})),
    )
    assert (at_a.heard, at_b.heard, at_a.unsent, at_b.unsent) == ({"b": 1410}, {}, {}, {})


def test_a_node_says_why_it_cannot_send(pair):
    a, b = pair
    a.sh(f"""ip route delete default
        nft 'add table inet t
        add chain inet t c {{ type filter hook output priority 0; }}
        add rule inet t c ip daddr {b.address} drop'""")
    peers = {"w": "127.0.0.1", "x": "a" * 70, "y": "198.51.100.9", "z": b.address}
    [answer] = at_once((a, try_paths("id", "a", 7710, peers)))
    assert answer.unsent == {"w": "loopback", "x": "unresolved", "y": "no-route", "z": "firewall"}


def test_a_peer_whose_kernel_ignores_pings_is_reachable_while_its_agent_runs(pair, monkeypatch):
    a, b = pair
    monkeypatch.setattr(probe, "ROUND_SECONDS", 0.01)
    peers = {
        "a": Peer(address=a.address, subnet="10.200.1.0/24", mtu=1371),
        "b": Peer(address=b.address, subnet="10.200.2.0/24", mtu=1500),
    }
    table = Table()
    table.apply(TableChange(config=NetworkConfig(), peers=peers), Changed())
    for own, machine in enumerate(pair, 1):
        machine.sh(f"""ip address add 10.200.{own}.1/16 dev eth0
            echo 1 >/proc/sys/net/ipv4/icmp_echo_ignore_all""")
    watches = {name: probe.PeerWatch(name, lambda: None) for name in peers}
    for watch in watches.values():
        watch.follow(table, None)
    watch = watches["a"]
    at_once((a, first_to_end(watch.run(), until(lambda: watch.unreachable == ("b",)))))
    at_once(
        (a, first_to_end(watch.run(), until(lambda: not watch.unreachable))),
        (b, first_to_end(watches["b"].run(), until(lambda: not watch.unreachable))),
    )


STATEFUL = "ct state established,related accept; iif lo accept"
STATES = "ct state vmap { established : accept, invalid : drop }"


@pytest.mark.parametrize(
    ("hook", "rules", "said"),
    [
        ("forward", "policy accept; ip saddr 203.0.113.0/24 drop; tcp flags fin drop", None),
        ("forward", f"policy drop; {STATEFUL}", "drops traffic between tasks"),
        ("forward", f"{STATES}; ct status dnat accept; goto refuse", "drops traffic"),
        ("forward", 'policy drop; iifname { "eth0", "covey*" } accept', None),
        ("forward", "policy drop; ip saddr @inside jump allow", None),
        ("forward", "policy drop; ip saddr != @inside accept", "drops traffic"),
        ("forward", "policy drop; fib saddr type unicast accept", "may drop traffic"),
        ("input", f"policy drop; {STATEFUL}; tcp dport 1-99 accept", "drops tasks' DNS queries"),
        ("input", "policy drop; icmp type echo-request limit rate 5/second accept", "drops"),
        ("input", "policy drop; udp dport { 22, 50-60000 } accept", "drops other nodes' pings"),
        ("input", "policy drop; ct status dnat accept; ip protocol icmp counter accept", None),
    ],
)
def test_a_chain_that_drops_is_named_and_its_cure_works(lan, hook, rules, said):
    lan.router.run(
        *("nft", "-f", "-"),
        input=f"""table inet host {{
            set inside {{ type ipv4_addr; flags interval; elements = {{ 10.0.0.0/8 }}; }}
            chain allow {{ accept; }}
            chain refuse {{ log; reject; }}
            chain main {{ type filter hook {hook} priority 0; {rules}; }}
        }}""",
    )

    def findings():
        return at_once((lan.router, firewall_findings(NetworkConfig(), "10.200.1.0/24")))[0]

    if said:
        [finding] = findings()
        assert finding.message.startswith(f"The nftables chain `inet host main` {said}")
        assert finding.warning == said.startswith("may")
        lan.router.sh(re.search("`(.*?)`", finding.cure)[1])
    assert findings() == []
