"""An operator outgrows the address ranges, and then moves them."""

from ipaddress import IPv4Address, IPv4Network

from tests.support.network.world import address_of, uids
from tests.support.waiting import eventually


def test_a_full_range_is_widened_in_place_and_moved_only_once_nodes_are_cordoned(new_world):
    world = new_world(2, controllers={"task_range": "10.200.0.0/24", "lease": "1s"}).start()

    def restart_allocator(**settings):
        world.controllers |= settings
        world.kill_control_plane(["controllers"])
        world.start_control_plane()

    def status():
        ran = world.covey("status", check=False)
        return " ".join(ran.stdout.split())

    def web_reaches_db():
        [web] = world.wait_healthy("web")
        return world.container(web).attempt("peer", "ask", "db", "80").returncode == 0

    eventually(lambda: "Widen COVEY_TASK_RANGE" in status())
    db = world.deploy("db", "node-2" if "left for node-1" in status() else "node-1")
    restart_allocator(task_range="10.200.0.0/23")
    world.deploy("web", f"!{db[0]['placement']['node']}")
    eventually(web_reaches_db)

    restart_allocator(task_range="10.64.0.0/16", service_range="10.65.0.0/16")
    eventually(lambda: "To go ahead, cordon node-1, node-2." in status())
    assert web_reaches_db() and uids(world.wait_healthy("db")) == uids(db)

    for node in world.node:
        world.covey("node", "cordon", node)
    eventually(lambda: not any(node.containers() for node in world.node.values()))
    eventually(lambda: not world.running("db") + world.running("web"))
    for node in world.node:
        world.covey("node", "uncordon", node)
    eventually(lambda: world.running("db") and world.running("web"), 60)
    [moved] = world.wait_healthy("db")
    assert IPv4Address(address_of(moved)) in IPv4Network("10.64.0.0/16")
    eventually(web_reaches_db)
    assert "COVEY_TASK_RANGE" not in status()
