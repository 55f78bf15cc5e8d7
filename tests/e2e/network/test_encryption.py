"""What a capture between nodes shows, with encryption and without."""

import socket

import pytest

from tests.support.network.traffic import Capture, Flow, ask, reach, resolve
from tests.support.network.world import address_of

WAYS = ("by name", "by address", "udp", "to a process", "from a node", "published")


@pytest.mark.parametrize("encrypted", [True, False], ids=["by default", "opted out"])
def test_plain_text_between_nodes(new_world, encrypted):
    world = new_world(2, controllers={} if encrypted else {"network_encryption": False}).start()
    near, far = world.node.values()
    published = {"ports": {"http": {"container": 80, "publish": 8080}}}
    command = f"{world.directory}/glibc/peer serve 9000"
    process = {"image": None, "command": command, "ports": {"http": {"host": 9000}}}
    world.deploy("legacy", "node-2", task=process, wait=False)
    [db] = world.deploy("db", "node-2", task=published)
    web = world.client("web", "node-1")
    reach(web, "db")
    reach(web, "legacy", 9000)
    [stable] = resolve(web, "db")
    text = {way: f"secret {way} " * 40 + "." for way in WAYS}

    with Capture(far) as capture, Flow(web, stable, udp=True) as flow:
        answers = [
            ask(web, "db", 80, text["by name"]),
            ask(web, address_of(db), 80, text["by address"]),
            flow.ask(text["udp"]),
            ask(web, "legacy", 9000, text["to a process"]),
            ask(near, stable, 80, text["from a node"]),
            ask(world.outside, near.address, 8080, text["published"]),
        ]
    assert [answer.text for answer in answers] == list(text.values())
    assert capture.bytes_to(near) > sum(map(len, text.values()))
    seen = {way for way in WAYS if capture.holds(f"secret {way}".encode())}
    assert seen == (set() if encrypted else set(WAYS))
    assert capture.holds(socket.inet_aton(address_of(db))) is not encrypted
