"""Tasks whose owner is not a Service, run by real controllers that know nothing of its kind."""

from dataclasses import replace

import pytest

from covey.controllers import Controller, Decision
from covey.controllers.domain.endpoints import endpoints_of
from covey.controllers.domain.indexes import grouping
from covey.controllers.orchestration.orphans import stop_orphans
from covey.controllers.orchestration.restore import end_unplaced
from covey.controllers.orchestration.slot import SlotEditor
from covey.schemas import Metadata, Node, ServiceVersion, Task
from covey.schemas.base import model
from covey.schemas.objects.claims import claims_of
from covey.schemas.objects.kind_info import API, KindInfo, Ownership
from covey.schemas.objects.kinds import OWNERSHIP
from covey.schemas.objects.metadata import Owner
from covey.schemas.objects.service import ImagePins, version_name
from covey.schemas.objects.volume import Volume
from tests.support.controllers.world import World
from tests.support.kinds import add_kind
from tests.support.objects import manifest


@model
class Batch:
    metadata: Metadata
    slots: tuple[int | str, ...] = ()


TasksByBatch = grouping(
    Task,
    lambda task: f"default/{task.spec.service}" if task.metadata.owner.kind == "Batch" else None,
)


class BatchOrchestrator(Controller):
    """Runs one task in each of a batch's slots, once."""

    name = "batch-orchestrator"
    watches = (Batch, Task, Node, ServiceVersion, Volume)

    def keys(self, view):
        return view.all(Batch).keys() | view.index(TasksByBatch).groups.keys()

    def reconcile(self, view, key, moment):
        decision, batch = Decision(), view.get(Batch, key)
        stop_orphans(view, view.index(TasksByBatch)[key].values(), decision, moment.now)
        for slot in batch.slots if batch and not decision.changes else ():
            editor = SlotEditor(view, batch, slot, decision, moment)
            if editor.main:
                editor.release(editor.main)
            elif not any(task.wanted for task in editor.tasks):
                editor.start(1)
        return decision


@pytest.fixture
def world(monkeypatch):
    by_users = Ownership({"metadata": {API}, "slots": {API}}, {}, {API, "reaper"})
    add_kind(monkeypatch, KindInfo(Batch, by_users, owner=True))
    tasks = OWNERSHIP[Task]
    for writers in (tasks.create, tasks.update, tasks.handover[1]):
        for part in writers.keys() & {"metadata", "spec"}:
            monkeypatch.setitem(writers, part, writers[part] | {BatchOrchestrator.name})
    return World(controllers=[BatchOrchestrator()], drivers=("process", "docker"))


def add_batch(world, name="web", slots=(1,), owner=None, **spec):
    uid = world.moment.new_uid()
    metadata = Metadata(name=name, namespace="default", uid=uid, owner=owner)
    version = ServiceVersion(
        metadata=Metadata(
            name=version_name(name, uid, 1),
            namespace="default",
            uid=world.moment.new_uid(),
            generation=1,
            owner=Owner(kind="Batch", name=name, uid=uid),
        ),
        spec=manifest(**spec).spec,
    )
    batch = Batch(metadata=metadata, slots=slots)
    world.request(lambda decision: (decision.create(batch), decision.create(version)))
    return batch


def owned(world, batch, kind=Task):
    return [o for o in world.view.all(kind).values() if o.metadata.owner_uid == batch.metadata.uid]


def delete(world, batch):
    world.request(lambda decision: decision.delete(batch))


@pytest.mark.parametrize(("mode", "slot"), [("replicated", 1), ("global", "node-1")])
def test_a_task_runs_beside_a_service_of_the_same_name_and_neither_affects_the_other(
    world, mode, slot
):
    ports, endpoints = {"ports": {"http": {}}}, {"http": {"port": "http"}}
    world.deploy(mode=mode, task=ports, endpoints=endpoints)
    status, tasks, served = world.status(), world.tasks(), endpoints_of(world.view, world.service())

    batch = add_batch(world, slots=(slot,), task=ports, endpoints=endpoints)
    (task,) = owned(world, batch)
    assert task.serving
    assert task.metadata.name in world.fleet.started
    assert f"slot Batch/default/web {slot} main" in claims_of(task)
    assert f"slot default/web {slot} main" in claims_of(world.task(slot))
    assert (world.status(), world.tasks()) == (status, tasks)
    assert endpoints_of(world.view, world.service()) == served

    world.deploy(mode=mode, command="other")
    world.delete()
    world.wait("1h")
    assert not world.tasks()
    assert owned(world, batch) == [task]


def test_a_failure_is_left_to_the_owner_and_does_not_count_against_the_service(world):
    world.apply()
    batch = add_batch(world, task={"command": ["crash"]})
    world.wait("1m")
    (task,) = owned(world, batch)
    assert (task.status.state, task.spec.desired) == ("failed", "running")
    status = world.status()
    assert (status.health, status.restarts) == ("healthy", 0)
    assert world.deployment().status.state == "successful"


def test_a_lost_task_is_left_to_the_owner(world):
    batch = add_batch(world, slots=("node-1",))
    world.cut_off("node-1")
    world.wait("1m")
    (task,) = owned(world, batch)
    assert (task.status.lost, task.wanted) == (True, True)


def test_a_version_with_no_task_lasts_as_long_as_its_owner(world):
    world.deploy()
    batch = add_batch(world, slots=())
    world.delete()
    world.collect()
    assert len(owned(world, batch, ServiceVersion)) == 1
    delete(world, batch)
    assert not world.view.all(ServiceVersion)


def test_deleting_the_owner_stops_its_task_gracefully_and_then_collects_everything(world):
    world.deploy()
    status = world.status()
    world.fleet.tags = {"app": "sha256:1"}
    batch = add_batch(world, task={"image": "app", "command": ["linger"]})
    delete(world, batch)
    (task,) = owned(world, batch)
    assert (task.spec.desired, task.status.state) == ("remove", "running")
    assert task.spec.retired_because == "its batch was deleted"
    assert owned(world, batch, ServiceVersion)
    assert owned(world, batch, ImagePins)

    world.exit(task)
    assert not any(owned(world, batch, kind) for kind in (Task, ServiceVersion, ImagePins))
    assert world.status() == status


def test_the_name_can_be_used_again_at_once_and_the_new_task_waits_for_the_old(world):
    first = add_batch(world, task={"command": ["linger"]})
    delete(world, first)
    second = add_batch(world)
    assert [task.spec.desired for task in owned(world, second)] == ["standby"]
    world.exit(*owned(world, first))
    assert [task.serving for task in owned(world, second)] == [True]


def test_a_deletion_reaches_what_is_owned_in_turn_even_if_the_reaper_missed_it(world):
    world.deploy()
    add_batch(world, owner=world.service().as_owner)
    world.stopped.add("reaper")
    world.delete()
    world.resume("reaper")
    assert not any(world.view.all(kind) for kind in (Batch, Task, ServiceVersion))


def test_an_object_whose_owner_is_of_an_unknown_kind_is_kept(world):
    batch = add_batch(world, owner=Owner(kind="FromALaterBuild", name="web", uid="1"))
    world.collect()
    assert world.view.get(Batch, "default/web") == batch


def test_a_task_never_takes_the_volumes_of_a_service_of_the_same_name(world):
    task = {"volumes": [{"name": "data", "path": "/data"}]}
    world.deploy(task=task)
    volumes = dict(world.view.all(Volume))
    world.delete()
    (waiting,) = owned(world, add_batch(world, task=task))
    assert (waiting.placement, waiting.status.cause) == (None, "volume")
    assert world.view.all(Volume) == volumes


def test_a_drain_keeps_global_services_while_the_task_runs(world):
    world.deploy("logs", mode="global")
    batch = add_batch(world, slots=("node-1",))
    world.drain("node-1")
    assert world.task("node-1", "logs").serving
    world.exit(*owned(world, batch), 0)
    assert [task.node for task in world.live("logs")] == ["node-2", "node-3"]


def test_a_restore_ends_an_unplaced_task_and_leaves_its_spec_to_the_owner(world):
    world.deploy()
    world.stopped.add("scheduler")
    (task,) = owned(world, add_batch(world, restart={"when": "never"}))
    ((_, ended),) = end_unplaced(world.view, world.now).changes
    assert ended.status.state == "orphaned"
    assert replace(ended, status=task.status) == task


def test_a_deleted_service_stops_while_the_reaper_has_no_leader(world):
    world.deploy()
    world.stopped.add("reaper")
    world.delete()
    assert [task.status.state for task in world.view.all(Task).values()] == ["stopped"]
