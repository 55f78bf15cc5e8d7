"""Two real nodes, inside the guest."""

import os
from contextlib import closing

from tests.support.network.machine import OUTSIDE
from tests.support.network.traffic import REFUSED, Capture, ask, attempt, reach
from tests.support.network.world import World, address_of

PASSED = "The guest's checks passed."


def check(world):
    near, far = world.node.values()
    [db] = world.deploy("db", far.name, task={"ports": {"a": {"container": 80, "publish": 8080}}})
    web = world.client("web", near.name)
    stranger = world.client("stranger", near.name, namespace="other")
    reach(web, "db")
    for node in (near, far):
        link = node.run("ip", "-details", "link", "show", "type", "wireguard")
        print(f"{node.name}: {link}")
        assert link and not node.processes("wireguard-go")
    assert [node["status"]["network"]["wireguard"] for node in world.nodes()] == ["kernel"] * 2

    secret = "in the clear " * 100
    with Capture(far) as capture:
        assert ask(web, "db", text=secret + ".").server == "db-1"
    assert capture.bytes_to(near) > len(secret) and not capture.holds(b"in the clear")
    print("By name:", ask(web, "db"), "\nwg:", near.run("wg", "show", "all", "transfer"))
    assert reach(world.outside, near.address, 8080)[:2] == ("db-1", OUTSIDE)
    assert attempt(stranger, address_of(db)) == REFUSED
    print(world.covey("network", "check").stdout)


def main():
    patient = {"node_timeout": "5m", "lease": "5m"}  # The processor is emulated.
    with closing(World(2, controllers=patient, agents={"network": "mesh"})) as world:
        try:
            check(world.start())
        except Exception:
            print(world.log_tails())
            raise


if __name__ == "__main__":
    print("Linux", os.uname().release)
    main()
    print(PASSED)
