"""What must be true once the faults have stopped."""

from ipaddress import IPv4Address, IPv4Network

from covey.schemas import Deployment, DeploymentState, Node, NodeState, Service, Task, TaskState
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.network import NodeSubnet, ServiceAddress
from covey.schemas.objects.strangers import Strangers
from tests.support.simulation.invariants import (
    CONVERGES,
    IN_PLACE,
    LEAKS,
    REACHES,
    TABLE,
    TRUTH,
    require,
    tasks_of,
)


def require_converged(region):
    view = region.view
    for name in {process.name for process in region.processes}:
        require(region.leader(name), CONVERGES, "a controller has no leader")
    for name, machine in region.machines.items():
        node = view.get(Node, name)
        there = node is not None and node.status.state is NodeState.READY
        require(there != machine.removed, CONVERGES, f"{machine} is neither ready nor deleted")
        session = region.leader("dispatcher").sessions.session(name)
        joined = session and session.has_reported_all and session.id == machine.session.id
        require(joined or machine.removed, CONVERGES, f"{machine} has yet to join again")
        require(not (there and node.disk_full), TRUTH, f"{machine} reads as full")
    require(not view.all(Strangers), CONVERGES, "nodes are taken for another store's")
    _tasks(region)
    _network(region)
    for deployment in view.all(Deployment).values():
        require(deployment.status.state.finished, CONVERGES, f"{region.name} waits", deployment)
    for service in view.all(Service).values():
        _service(view, service)
    for key, ours in view.all(Federation).items():
        for name in sorted(ours.ledger.audience):
            theirs = region.regions[name].view.get(Federation, key)
            agreed = theirs and (theirs.plan, theirs.ledger) == (ours.plan, ours.ledger)
            require(agreed, CONVERGES, f"{name} differs from {region.name}", ours)


def _tasks(region):
    """The store and the machines agree."""
    machines = region.machines.values()
    alive = {(m.name, uid): run for m in machines for uid, run in m.runs.items() if run.alive}
    services = {service.metadata.uid for service in region.view.all(Service).values()}
    for task in region.view.all(Task).values():
        require(task.metadata.owner_uid in services, CONVERGES, "its service is gone", task)
        require(not (task.wanted and task.finished), TRUTH, "a dead task is still wanted", task)
        if task.finished:
            continue
        require(task.wanted, CONVERGES, "a task is not stopped", task)
        if not task.placement:
            require(task.status.cause, CONVERGES, "a task waits with no reason", task)
            continue
        run = alive.pop((task.node, task.metadata.uid), None)
        require(run, REACHES, "it does not run", task)
        told = task.status.state is TaskState.RUNNING and task.serving
        require(told and run.report.version == task.spec.version, TRUTH, "it runs", task)
        ports = run.assignment.ports
        require(ports == task.placement.ports, IN_PLACE, f"it listens on {ports}", task)
    strays = [f"{run.assignment.name} on {node}" for (node, _), run in alive.items()]
    require(not strays, CONVERGES, f"the store does not want {strays}")


def _network(region):
    """Every node's table has the stored addresses, and the tasks that the machines really run."""
    view = region.view
    subnets = {name: each.spec.subnet for name, each in view.all(NodeSubnet).items()}
    addresses = {key: each.spec.address for key, each in view.all(ServiceAddress).items()}
    require(subnets.keys() == view.all(Node).keys(), LEAKS, f"the subnets are {subnets}")
    services = view.all(Service).keys()
    # Services get their addresses only once a node has a subnet.
    due = services if subnets else services & addresses.keys()
    require(addresses.keys() == due, LEAKS, f"they are {addresses}")
    machines = [machine for machine in region.machines.values() if not machine.removed]

    def reachable(machine, run):
        address = run.network.address
        return not address or IPv4Address(address) in IPv4Network(subnets[machine.name])

    running = {
        uid[:12]: (machine.name, True)
        for machine in machines
        for uid, run in machine.runs.items()
        if run.alive and reachable(machine, run)
    }
    for machine in machines:
        table = machine.network.table
        for held, wanted in (
            ({name: peer.subnet for name, peer in table.peers.items()}, subnets),
            ({key: record.address for key, record in table.services.items()}, addresses),
            ({key: (each.node, each.ready) for key, each in table.members.items()}, running),
        ):
            require(held == wanted, TABLE, f"{machine} has {held} for {wanted}")
    delivery = region.leader("dispatcher").sessions.network
    require(delivery.settled == delivery.table.revision, TABLE, "a node is taken to be behind")


def _service(view, service):
    tasks, replicas = tasks_of(view, service), service.spec.replicas
    ready = {task.slot for task in tasks if task.serving}
    require(service.status.ready == len(ready), TRUTH, f"{len(ready)} are ready", service)
    filled = {task.slot for task in tasks if task.wanted or task.spec.gave_up}
    succeeded = view.get(Deployment, service.deployment_key).status.state
    succeeded = succeeded is DeploymentState.SUCCESSFUL
    if replicas is not None:
        require(filled == set(range(1, replicas + 1)), CONVERGES, f"it fills {filled}", service)
        for task in tasks:
            behind = task.wanted and task.spec.version != service.rollout.version
            require(not (succeeded and behind), CONVERGES, "it was left behind", task)
    elif succeeded and not service.spec.placement.constraints:
        vacant = [name for name, node in view.all(Node).items() if node.open and name not in filled]
        require(not vacant, CONVERGES, f"it has no task for {vacant}", service)
