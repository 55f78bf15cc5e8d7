"""A container's /etc/hosts, as a program sees it that reads while it is rewritten."""

import random
from collections import defaultdict

from covey.agent.network.hosts import LOCALHOST, rewritten

NAMES = ["db", "db-1", "tasks.db", *(f"{'long' * count}.default.covey" for count in range(1, 30))]


def parsed(text):
    hosts = defaultdict(list)
    for line in text.decode().splitlines():
        address, *names = line.partition("#")[0].split() or [""]
        for name in set(names) - {"localhost", "ip6-localhost", "ip6-loopback"}:
            hosts[name].append(address)
    return dict(hosts)


def some_hosts(rng):
    return {
        name: [f"10.{NAMES.index(name)}.0.{n}" for n in rng.sample(range(250), rng.randint(1, 3))]
        for name in rng.sample(NAMES, 20)
    }


def test_a_read_that_spans_a_write_finds_each_name_and_only_its_own_addresses():
    rng, old, before = random.Random(1), LOCALHOST, {}
    for _ in range(100):
        after = some_hosts(rng)
        new = rewritten(old, after)
        assert parsed(new) == after and new.startswith(LOCALHOST) and len(new) >= len(old)
        for cut in range(1024, len(old), 1024):
            seen = parsed(old[:cut] + new[cut:])
            for name in before.keys() & after.keys():
                assert seen[name] and set(seen[name]) <= {*before[name], *after[name]}
        old, before = new, after


def test_the_file_does_not_grow_as_services_come_and_go():
    text = LOCALHOST
    for number in range(100):
        text = rewritten(text, {f"service-{number}": ["10.0.0.1"]})
    assert len(text) <= 4 * 64


def test_the_containers_own_lines_are_kept():
    text = rewritten(LOCALHOST, {"db": ["10.0.0.1"]}) + b"10.9.9.9 mine # with no end of line"
    text = rewritten(text, {"db": ["10.0.0.2"], "web": ["10.0.0.3"]})
    assert parsed(text) == {"db": ["10.0.0.2"], "mine": ["10.9.9.9"], "web": ["10.0.0.3"]}
