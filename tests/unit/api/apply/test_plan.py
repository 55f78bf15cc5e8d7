from covey.api.apply.plan import drop_tasks
from covey.schemas import Task
from tests.support.controllers.jobs import JobWorld, job
from tests.support.objects import manifest


def test_a_pruned_jobs_tasks_free_their_room_as_a_services_do():
    world = JobWorld()
    world.add_node("node-9")
    world.apply_all(manifest("web"), job("seed"), job("other"))
    world.wait("1m")
    [seed], [other] = world.working("seed"), world.working("other")
    [web] = (t for t in world.view.all(Task).values() if t not in (seed, other))
    drop_tasks(world.view, {web.metadata.owner_uid, world.job("seed").metadata.uid})
    assert list(world.view.all(Task).values()) == [other]
