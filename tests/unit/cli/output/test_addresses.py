"""What `get` and `describe` say of the network."""

from dataclasses import replace
from types import SimpleNamespace

from covey.cli.output.addresses import service_network, task_network
from covey.cli.output.tables import TableContext, object_rows
from covey.client import Forbidden
from covey.schemas import Node, TaskState
from covey.schemas.objects.network import NodeNetwork, TaskNetwork
from tests.support.controllers.world import World

ADDRESSES = {"default/web": "10.204.0.7"}


class Reader:
    """A client whose token may not look into the namespace `secret`."""

    def __init__(self, view):
        self.view = view

    async def get(self, kind, name, namespace):
        return SimpleNamespace(spec=SimpleNamespace(address=ADDRESSES[f"{namespace}/{name}"]))

    async def list(self, kind, namespace):
        if namespace == "secret":
            raise Forbidden("cannot look into it", 403)
        return [obj for obj in self.view.all(kind).values() if obj.metadata.namespace == namespace]


def with_status(obj, **fields):
    return replace(obj, status=replace(obj.status, **fields))


def on_mesh(world):
    return with_status(world.view.get(Node, "node-1"), network=NodeNetwork(backend="mesh"))


def test_a_private_port_is_not_shown_on_the_node():
    world = World(nodes=1, drivers=("docker",))
    world.deploy(task={"image": "a", "ports": {"sql": {"container": 5432}, "http": {"host": 80}}})
    earlier, context = world.task(1), TableContext([on_mesh(world)])
    network = TaskNetwork(backend="mesh", address="10.200.1.2", private={"sql": 5432})
    joined = with_status(earlier, network=network)
    [row] = object_rows([joined], context, wide=True, namespaces=False)
    assert (row["ADDRESS"], row["IP"]) == ("node-1.test:80", "10.200.1.2")
    assert task_network(joined)["Private ports"] == "sql=5432"
    assert context.addresses(with_status(earlier, state=TaskState.STARTING)) == {}
    assert set(context.addresses(earlier)) == {"sql", "http"}
    assert "`covey rollout restart web`" in task_network(earlier)["Network"]


async def test_a_service_says_who_may_connect_and_which_tasks_have_not_joined():
    world = World(nodes=1)
    network = {"aliases": ["shop"], "allowFrom": ["proxy", "porxy", "empty/*", "secret/a"]}
    world.deploy("proxy")
    world.deploy(replicas=2, task={"network": network, "ports": {"http": {"publish": 80}}})
    tasks = [world.task(1), with_status(world.task(2), network=TaskNetwork(backend="mesh"))]
    facts = await service_network(Reader(world.view), world.service(), tasks, [on_mesh(world)])
    assert facts["Names"] == "web, shop, web.default.covey"
    assert facts["Address"] == "10.204.0.7" and facts["Published"] == "80/tcp to http"
    assert facts["Allowed from"] == (
        "its own tasks, default/porxy (matches no service), default/proxy, "
        "empty/* (matches no service), secret/a"
    )
    advice = "to have them join, run `covey rollout restart web`"
    assert facts["Not joined"].endswith(f"network: {tasks[0].metadata.name}; {advice}")


async def test_a_short_name_that_no_resolver_would_look_up_is_not_shown():
    world = World(nodes=1)
    for name in ("2048", "localhost"):
        world.deploy(name)
        facts = await service_network(Reader(world.view), world.service(name), [], [])
        assert facts["Names"] == f"{name}.default.covey"
