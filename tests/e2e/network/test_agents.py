"""An agent's choice of back end, its death while containers start, its copies, and its leaving."""

import shutil

from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.network.node import Node
from tests.support.network.traffic import ask, reach
from tests.support.network.world import uids
from tests.support.waiting import eventually


def network_of(world):
    return world.get("/v1/nodes/node-1")["status"]["network"]


def test_a_node_falls_back_joins_the_mesh_when_cured_and_leaves_by_command(new_world):
    world = new_world(1)
    world.boot()
    [node] = world.node.values()
    traces = "ip -o link | cut -d: -f2; nft list tables | grep covey || true; docker network ls -q"
    before, directory = node.sh(traces), node.agent_dir
    node.sh(f"mkdir {directory}; mount --bind -o noexec {directory} {directory}")
    node.start_agent()
    world.await_nodes()
    assert network_of(world)["backend"] == "engine"
    assert "noexec" in network_of(world)["problem"]
    [db] = world.deploy("db", task={"ports": {"http": {"container": 80}}, "check": {"tcp": True}})
    assert db["status"]["network"]["private"] == {"http": 80}
    assert node.attempt("peer", "ask", node.address, db["placement"]["ports"]["http"]).returncode
    reach(world.client("early", "node-1"), "db")

    node.run("mount", "-o", "remount,bind,exec", directory)
    eventually(lambda: network_of(world)["backend"] == "mesh")
    assert uids(world.running("db")) == uids([db])
    [api] = world.deploy("api")
    assert api["status"]["network"]["backend"] == "mesh"
    reach(world.client("late", "node-1"), "api")

    leave = ("agent", "--leave", "--dir", directory)
    assert "another agent is using" in node.covey(*leave, check=False).stderr
    node.stop_agent()
    assert "covey delete node" in node.covey(*leave).stdout
    assert not node.containers()
    eventually(lambda: node.sh(traces) == before)
    eventually(lambda: not node.processes("dnsmasq", "wireguard-go"))


def test_containers_run_once_and_with_their_network_though_their_agent_is_killed(new_world):
    world = new_world(1).start()
    [node] = world.node.values()
    reach(world.client("db", "node-1"), "db")
    script = "ip -o -4 address show eth0 >> /covey/task/starts 2>&1; exec peer serve 80"
    world.deploy("web", replicas=12, task={"command": ["sh", "-c", script]}, wait=False)
    for count in (2, 5, 9):
        eventually(lambda count=count: len(node.containers("covey.service=web")) >= count, 60)
        node.restart_agent()
    for task in world.wait_healthy("web"):
        container = world.container(task)
        assert ask(container, "db").server == "db-1"
        reach(container, "127.0.0.1")  # So it has written its line.
    starts = [file.read_text().splitlines() for file in node.agent_dir.glob("tasks/*/starts")]
    assert len(starts) >= 12
    assert all(len(lines) == 1 and " inet 10." in lines[0] for lines in starts), starts


def test_a_copy_of_a_machine_does_not_take_its_originals_traffic(new_world):
    world = new_world(2).start()
    first, original = world.node.values()
    world.deploy("db", "node-2")
    reach(client := world.client("web", "node-1"), "db")
    copy = Node(world.lan, "copy", "192.0.2.99", node_name="node-2", docker_socket="off")
    copy.settings["env_file"] = original.settings["env_file"]
    (copy.agent_dir / "network").mkdir(parents=True)
    for name in ("identity.json", "network/owner", "network/table", "network/wireguard.key"):
        shutil.copy(original.agent_dir / name, copy.agent_dir / name)
    copy.power_on().start_agent()

    def key_of(node):
        return node.attempt("wg", "show", "covey-wg", "public-key").stdout.strip()

    key = key_of(original)
    eventually(lambda: "cannot join" in copy.log("agent"))
    eventually(lambda: key_of(copy) not in (key, "", "(none)"), 15)
    ask(client, "db")
    assert f"{key}\t{original.address}:" in first.run("wg", "show", "covey-wg", "endpoints")


def test_without_an_allocator_tasks_wait_on_the_mesh_and_say_why_but_run_off_it(new_world):
    world = new_world(2)
    world.node["node-2"].settings["network"] = "engine"
    start, others = world.control.start_covey, set(CONTROLLER_NAMES) - {"allocator"}

    def all_but_the_allocator(name, *words, **settings):
        start(name, *(("controller", *others) if name == "controllers" else words), **settings)

    world.control.start_covey = all_but_the_allocator
    world.start()
    world.deploy("db", "node-2")
    reach(world.client("web", "node-2"), "db")
    world.deploy("api", "node-1", wait=False)

    def says_why():
        said = world.covey("why", "api", check=False).stdout
        return "to give the node a subnet" in said and "allocator controller has no leader" in said

    eventually(says_why)
    start(
        "allocator",
        "controller",
        "allocator",
        env_file=world.client_file.parents[1] / "controllers/covey.env",
    )
    world.wait_healthy("api")
