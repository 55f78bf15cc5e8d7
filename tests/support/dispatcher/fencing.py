from dataclasses import replace

from covey.controllers import Decision
from covey.controllers.domain.rollouts import start
from covey.schemas import Task
from tests.support.dispatcher.rig import Rig
from tests.support.objects import manifest


def fenced_rig():
    """A new era has just begun."""
    rig, decision = Rig(), Decision()
    fenced = manifest("lock", disconnect={"policy": "fence", "after": "20s"})
    rig.service = start.apply(rig.view, fenced, decision, rig.moment)
    rig.commit(decision)
    rig.sessions.fencing.old_leases_end = 0
    return rig


def add_fenced_task(rig):
    rig.add_task()
    (task,) = rig.view.all(Task).values()
    rig.put(replace(task, spec=replace(task.spec, service="lock")))
    return task.metadata.uid


def run(rig, seconds):
    rig.run(seconds * 10)
