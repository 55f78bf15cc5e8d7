"""What the tables show as reserved on a node."""

from covey.cli.output.tables import TableContext
from covey.schemas import Node
from tests.support.controllers.world import World


def test_a_staged_task_and_the_one_that_it_replaces_reserve_the_larger_of_their_needs():
    world = World(nodes=1)
    world.deploy(command="linger", task={"resources": {"memory": "5Gi"}})
    world.apply(command="new", task={"resources": {"memory": "6Gi"}})
    assert [task.staged for task in world.tasks() if task.placement] == [False, True]
    node = world.view.get(Node, "node-1")
    assert TableContext(tasks=world.tasks()).reserved(node)["memory"] == "6Gi/8Gi"
