"""What must be true once the faults have stopped."""

from ipaddress import IPv4Address, IPv4Network

from covey.schemas import (
    Deployment,
    DeploymentState,
    Job,
    Node,
    NodeState,
    Run,
    Service,
    Task,
    TaskState,
)
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.network import NodeSubnet, ServiceAddress
from covey.schemas.objects.receipts import RECEIPT_CALL, ReceiptCall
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
    call = view.get(ReceiptCall, RECEIPT_CALL)
    unheard = any(name in call.spec.unheard for name in view.all(Node))
    require(not (unheard or call.spec.awaited or call.spec.listening), CONVERGES, "it waits", call)
    _tasks(region)
    _network(region)
    for deployment in view.all(Deployment).values():
        ended = deployment.status.state.finished or _awaits_a_run(view, deployment)
        require(ended, CONVERGES, f"{region.name} waits", deployment)
    _runs(region)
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
    view = region.view
    owners = {
        each.metadata.uid: each for kind in (Service, Run) for each in view.all(kind).values()
    }
    for task in region.view.all(Task).values():
        owner = owners.get(task.metadata.owner_uid)
        require(owner, CONVERGES, "its owner is gone", task)
        require(not (task.wanted and task.finished), TRUTH, "a dead task is still wanted", task)
        if task.finished:
            continue
        require(task.wanted, CONVERGES, "a task is not stopped", task)
        waits = isinstance(owner, Service) and _lacks(view, owner.spec.depends_on)
        if waits and (task.spec.desired == "standby" or "waits for" in task.status.reason):
            continue
        if not task.placement:
            require(task.status.cause, CONVERGES, "a task waits with no reason", task)
            continue
        require(not task.spec.attempt, CONVERGES, "a run's task has not ended", task)
        run = alive.pop((task.node, task.metadata.uid), None)
        require(run, REACHES, "it does not run", task)
        told = task.status.state is TaskState.RUNNING and task.serving
        require(told and run.report.version == task.spec.version, TRUTH, "it runs", task)
        ports = run.assignment.ports
        require(ports == task.placement.ports, IN_PLACE, f"it listens on {ports}", task)
    strays = [f"{run.assignment.name} on {node}" for (node, _), run in alive.items()]
    require(not strays, CONVERGES, f"the store does not want {strays}")


def _lacks(view, depends_on):
    """Whether one of these services has no task that serves, or a job has never succeeded."""
    for name in depends_on:
        job, service = (view.get(kind, f"default/{name}") for kind in (Job, Service))
        serves = service and any(task.serving for task in tasks_of(view, service))
        if not (serves or (job and job.status.last_success)):
            return True
    return False


def _awaits_a_run(view, deployment):
    """It is held for a job's run, or for a hook. `_runs` judges why that has not ended."""
    names = (deployment.spec.service, *deployment.spec.awaits)
    awaited = any(run.spec.job in names and not run.finished for run in view.all(Run).values())
    return deployment.held and awaited


def _runs(region):
    """Each has ended, or waits for something real."""
    view = region.view
    active = [run for run in view.all(Run).values() if not run.finished]
    for run in active:
        template, wanted = run.spec.template, [task for task in tasks_of(view, run) if task.wanted]
        others = (each for each in active if each is not run)
        behind = any(
            each.spec.job in run.spec.awaits
            or (each.spec.job == run.spec.job and (each.order < run.order or each.status.version))
            for each in others
        )
        base = view.get(Service, f"default/{template.from_}")
        nowhere = template.mode == "global" and not any(
            node.open and (node.metadata.labels or not template.placement.constraints)
            for node in view.all(Node).values()
        )
        held = (
            behind
            or nowhere
            or _lacks(view, template.depends_on)
            or (base and not base.status.ready)
        )
        real = wanted if run.status.version else held
        require(real and not run.status.closed, CONVERGES, "a run waits for nothing", run)
        require(run.status.reason, TRUTH, "a run does not say why it waits", run)
    for job in view.all(Job).values():
        own = [run for run in active if run.metadata.owner == job.as_owner]
        count = sum(run.spec.trigger.of_a_job for run in own)
        require(job.status.active == count, TRUTH, f"{count} runs are active", job)
    region.checks.runs.converged()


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
    deployment = view.get(Deployment, service.deployment_key)
    succeeded = deployment.status.state is DeploymentState.SUCCESSFUL
    if deployment.held and not deployment.spec.last_good:
        return  # No version may fill its slots.
    if replicas is not None:
        require(filled == set(range(1, replicas + 1)), CONVERGES, f"it fills {filled}", service)
        for task in tasks:
            behind = task.wanted and task.spec.version != service.rollout.version
            require(not (succeeded and behind), CONVERGES, "it was left behind", task)
    elif succeeded and not service.spec.placement.constraints:
        vacant = [name for name, node in view.all(Node).items() if node.open and name not in filled]
        require(not vacant, CONVERGES, f"it has no task for {vacant}", service)
