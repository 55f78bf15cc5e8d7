"""No host port is handed out twice."""

from covey.schemas.objects.network import Backend, NodeNetwork
from covey.schemas.objects.task import DYNAMIC_PORTS, Cause
from tests.support.controllers.fleet import needing

ANY_PORT = needing(ports={"http": {}})


def hold_all_but(fleet, node, *spared):
    ports = {f"p{port}": port for port in DYNAMIC_PORTS if port not in spared}
    return fleet.running("hog", on=node, ports=ports)


def test_a_slow_stopping_task_keeps_its_port_until_it_has_exited(fleet):
    fleet.nodes(1)
    fixed = needing(ports={"http": {"host": 8080}})
    [old] = fleet.deploy("old", task=fixed)
    fleet.retire(old)
    [new] = fleet.deploy(task=fixed)
    assert new.status.reason == "It needs host port 8080/tcp; node-1 has port 8080 in use."
    fleet.finish(old)
    assert fleet.settled(new).placement.ports == {"http": 8080}


def test_tcp_and_udp_do_not_clash(fleet):
    fleet.nodes(1)
    for protocol in ("tcp", "udp"):
        fleet.deploy(protocol, task=needing(ports={"dns": {"host": 53, "protocol": protocol}}))
    assert fleet.spread(None) == [2]


def test_a_restarted_scheduler_hands_out_only_what_is_left_of_the_range(fleet):
    fleet.nodes(1)
    hold_all_but(fleet, "node-1", 20000, 25000, 29999)
    [before] = fleet.deploy("before", task=ANY_PORT)
    fleet.restart()
    *after, refused = fleet.deploy(replicas=3, task=ANY_PORT)
    assert {task.placement.ports["http"] for task in (before, *after)} == {20000, 25000, 29999}
    assert refused.status.cause is Cause.PORT
    assert refused.status.reason == "It needs 1 free TCP port in 20000-29999; node-1 has 0 left."


def test_a_dynamic_port_avoids_the_tasks_own_fixed_one(fleet):
    fleet.nodes(1)
    hold_all_but(fleet, "node-1", 20000, 20001)
    [greedy] = fleet.deploy("greedy", task=needing(ports={"a": {}, "b": {}, "c": {"host": 20001}}))
    assert greedy.status.cause is Cause.PORT
    [task] = fleet.deploy(task=needing(ports={"any": {}, "fixed": {"host": 20001}}))
    assert task.placement.ports == {"any": 20000, "fixed": 20001}


def test_nodes_on_one_host_avoid_each_others_ports_while_they_can(fleet):
    _, second = fleet.nodes(2)
    hold_all_but(fleet, "node-1", 21000, 22000)
    fleet.node("node-1", address=second.status.address)
    rules = {"constraints": ["node.name == node-2"]}
    tasks = fleet.deploy(replicas=3, task=ANY_PORT, placement=rules)
    ports = [task.placement.ports["http"] for task in tasks]
    assert set(ports[:2]) == {21000, 22000}
    assert ports[2] in DYNAMIC_PORTS and ports[2] not in ports[:2]


def test_a_published_port_is_never_given_out_as_a_free_one(fleet):
    fleet.nodes(1)
    hold_all_but(fleet, "node-1", 20000, 25000)
    [task] = fleet.deploy("front", task=needing(ports={"http": {"publish": 25000}}))
    [refused] = fleet.deploy(task=ANY_PORT)
    assert task.placement.ports == {"http": 20000}
    assert refused.status.reason == "It needs 1 free TCP port in 20000-29999; node-1 has 0 left."


def test_a_container_goes_only_where_the_subnet_has_room(fleet):
    for node, subnet in zip(fleet.nodes(2, drivers=("docker", "process")), "01", strict=True):
        network = NodeNetwork(backend=Backend.MESH, subnet=f"10.200.{subnet}.0/29")
        fleet.edit(node, "status", network=network)
    held = [fleet.running("hog", on="node-1", slot=n, network="bridge") for n in range(5)]
    *placed, refused = fleet.deploy(replicas=6, task={"image": "app:1"})
    assert {task.node for task in placed} == {"node-2"}
    assert refused.status.reason.startswith("It needs an address on the mesh; 2 nodes have a full")
    assert all(task.node for task in fleet.deploy("processes", replicas=2))
    fleet.finish(held[0])
    assert fleet.settled(refused).node == "node-1"


def test_a_node_that_reports_an_odd_subnet_still_takes_containers(fleet):
    [node] = fleet.nodes(1, drivers=("docker",))
    fleet.edit(node, "status", network=NodeNetwork(backend=Backend.MESH, subnet="odd"))
    assert fleet.deploy(task={"image": "app:1"})[0].node == "node-1"
