from covey.schemas import Task
from tests.support.controllers.dispatcher import Agent, Rig, run


def test_a_dispatcher_from_before_the_store_restarted_stops_no_task():
    rig = Rig()
    rig.new_leader(era=2)
    agent = Agent(rig)
    rig.add_task()
    run(rig, 5)
    [(key, task)] = rig.view.all(Task).items()
    assert task.metadata.uid in agent.tasks

    rig.view.put(Task, key, None)
    rig.new_leader(era=1)
    run(rig, 10)
    assert not agent.dropped

    rig.new_leader(era=3)
    run(rig, 10)
    assert agent.dropped == {task.metadata.uid}
