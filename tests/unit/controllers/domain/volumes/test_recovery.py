"""After a restore or failover, the real scheduler and the nodes' word on their volumes."""

from dataclasses import replace
from datetime import timedelta

import pytest

from covey.bus.cache.view import View
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.volumes.recovery import (
    NodeInventories,
    await_every_node,
    settle_volumes,
)
from covey.controllers.domain.volumes.slots import remove_volume
from covey.controllers.runtime.decision import Decision
from covey.schemas import Node, NodeState, Volume
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.task import Sharing
from covey.schemas.objects.volume import RemovedVolume
from covey.schemas.objects.volume_inventory import HeldVolume, Inventory
from tests.support.controllers.fleet import Fleet
from tests.support.objects import START, manifest

TASK = {"volumes": [{"name": "data", "path": "data"}]}
WINDOW = timedelta(seconds=15)
EARLIER, LATER = 1, int((START + timedelta(hours=36)).timestamp() * 1e6)


def holding(uid, epoch=LATER, slot=1, **fields):
    names = {"namespace": "default", "service": "web", "name": "data"} | fields
    return Inventory(held=(HeldVolume(uid=uid, slot=slot, epoch=epoch, **names),))


class Region(Fleet):
    def __init__(self):
        super().__init__()
        self.view = View(KINDS.values())
        self.nodes(3)
        self.new_era(rewound=False)
        self.hear_all()

    def new_era(self, rewound=True):
        now = self.moment.now + timedelta(days=1)
        self.moment = replace(self.moment, now=now, era_began=now)
        rewound_at = int(now.timestamp()) if rewound else None
        self.answers = NodeInventories(
            era_began=now, rewound_at=rewound_at, listen_until=now + WINDOW
        )

    def store(self, decision):
        for old, new in decision.changes:
            self.put(new) if new else self.delete(old)
        if not self.woken.keys().isdisjoint(self.scheduler.keys(self.view)):
            self.settle()
        return bool(decision.changes)

    def dispatch(self):
        """The scheduler gets a look after every step."""
        while self.store(settle_volumes(self.view, self.answers, self.moment.now)):
            pass

    def hear(self, node, inventory=None):
        self.answers.members[node] = inventory or Inventory()
        self.dispatch()

    def hear_all(self):
        for node in self.view.all(Node).keys() - self.answers.members.keys():
            self.hear(node)

    def close_window(self):
        self.moment = replace(self.moment, now=self.answers.listen_until)
        self.dispatch()

    def home(self, task):
        placement = self.settled(task).placement
        return placement and (placement.node, placement.volumes["data"].uid)

    def used_once(self):
        """Returns the node and uid of slot 1's volume, and another node."""
        [task] = self.deploy(task=TASK)
        node, uid = self.home(task)
        self.retire(task), self.finish(task)
        return node, uid, min(self.view.all(Node).keys() - {node})

    def set_aside(self):
        return set(self.view.all(RemovedVolume))


@pytest.fixture
def region():
    return Region()


def test_a_slot_waits_for_every_node_and_returns_to_its_data(region):
    region.new_era()
    [task] = region.deploy(task=TASK)
    region.dispatch()
    region.hear("node-1"), region.hear("node-2")
    region.close_window()
    assert region.home(task) is None
    assert "node-3 has not, and may hold its data" in region.latest(task).status.reason
    region.hear("node-3", holding("v"))
    assert region.home(task) == ("node-3", "v")
    assert region.latest(task).placement.volumes["data"].used


def test_a_new_volume_waits_for_nodes_that_the_store_has_lost_too(region):
    region.new_era()
    region.hear_all()
    first, second = region.deploy(replicas=2, task=TASK)
    assert region.home(first) is region.home(second) is None
    region.answers.strangers["node-9"] = holding("v")
    region.close_window()
    assert (
        "Its volume is on node-9, which is no longer in the cluster"
        in region.settled(first).status.reason
    )
    assert region.home(second)


def test_a_plain_restart_holds_nothing_up_and_nor_does_a_task_without_volumes(region):
    region.new_era(rewound=False)
    region.dispatch()
    assert region.deploy(task=TASK)[0].node
    region.new_era()
    region.dispatch()
    assert region.deploy("plain")[0].node


@pytest.mark.parametrize("restored", [False, True])
def test_a_node_that_was_down_is_awaited_only_after_a_restore_and_until_deleted(region, restored):
    down = region.edit(region.view.get(Node, "node-3"), "status", state=NodeState.DOWN)
    if restored:
        region.store(await_every_node(region.view, region.moment.now))
    region.new_era()
    region.hear("node-1"), region.hear("node-2")
    region.close_window()
    [task] = region.deploy(task=TASK)
    assert (region.home(task) is None) is restored
    region.delete(down)
    region.dispatch()
    assert region.home(task)


def test_a_slot_that_has_its_data_does_not_wait_for_a_dead_node(region):
    node, uid, _ = region.used_once()
    region.new_era()
    region.hear(node, holding(uid, EARLIER))
    region.close_window()
    assert region.home(region.task(slot=1)) == (node, uid)


@pytest.mark.parametrize("was_told", [True, False])
def test_a_slot_that_moved_since_the_backup_goes_to_its_later_data(region, was_told):
    node, uid, other = region.used_once()
    region.new_era()
    task = region.task(slot=1)
    region.hear(node, Inventory(deleted=(uid,)) if was_told else holding(uid, EARLIER))
    assert region.home(task) is None
    region.hear(other, holding("later"))
    region.hear_all()
    assert region.home(task) == (other, "later")
    assert region.set_aside() == (set() if was_told else {uid})


def test_a_deleted_volume_stays_out_before_and_after_its_node_has_noted_that(region):
    node, uid, _ = region.used_once()
    decision = Decision()
    remove_volume(region.view, region.view.get(Volume, "default/web.data.1"), decision)
    region.store(decision)
    region.hear(node, holding(uid))
    assert (region.set_aside(), len(region.view.all(Volume))) == ({uid}, 0)
    region.hear(node, Inventory(deleted=(uid,)))
    assert (region.set_aside(), len(region.view.all(Volume))) == (set(), 0)


def test_no_node_takes_a_slot_over_with_older_data_or_outside_a_roll_call(region):
    node, uid, other = region.used_once()
    region.hear(other, holding("unasked"))
    region.new_era()
    region.answers.strangers["node-9"] = holding("refused")
    region.hear(other, holding("older", EARLIER))
    region.hear_all()
    region.close_window()
    assert region.home(region.task(slot=1)) == (node, uid)
    assert region.set_aside() == {"unasked", "older"}


def test_a_global_task_waits_only_for_its_own_node(region):
    region.new_era()
    region.version(mode="global", task=TASK)
    tasks = [region.task(node=f"node-{n}") for n in (1, 2)]
    region.hear("node-1", holding("v", slot=None))
    assert [region.home(task) for task in tasks] == [("node-1", "v"), None]


@pytest.mark.parametrize("flaw", [{"service": "a/b"}, {"slot": -1}, {"uid": "../x"}, {"epoch": -1}])
def test_a_damaged_label_is_passed_over(region, flaw):
    region.hear("node-1", holding(**{"uid": "v"} | flaw))
    assert not region.view.all(Volume)


SHARED = {"volumes": [{"name": "data", "path": "data", "shared": True}]}


def deploy_sharing(region, **spec):
    """The scheduler places no task on a shared volume unless its service exists."""
    decision = Decision()
    made = start.apply(region.view, manifest(task=SHARED, **spec), decision, region.moment)
    region.put(replace(made, metadata=replace(made.metadata, uid="uid-web")))
    return region.deploy(task=SHARED, **spec)


def sharing(uid, part=Sharing.HOME, epoch=LATER):
    return holding(uid, epoch, slot=None, service="", shared=part)


def test_a_shared_volume_is_not_made_again_while_a_node_may_hold_it(region):
    region.new_era()
    first, second = deploy_sharing(region, replicas=2)
    region.hear("node-1", sharing("global", Sharing.NODE)), region.hear("node-2")
    region.close_window()
    assert region.home(first) is None
    region.hear("node-3", sharing("v"))
    assert region.home(first) == region.home(second) == ("node-3", "v")
    assert region.latest(first).placement.volumes["data"].used
    assert sorted(region.view.all(Volume)) == ["default/data", "default/data..node-1"]


@pytest.mark.parametrize("epoch", [EARLIER, LATER])
def test_of_two_homes_the_one_that_was_used_last_counts(region, epoch):
    [task] = deploy_sharing(region)
    node, uid = region.home(task)
    region.retire(task), region.finish(task)
    other = min(region.view.all(Node).keys() - {node})
    region.new_era()
    region.hear(other, sharing("v", epoch=epoch))
    [home] = region.view.all(Volume).values()
    kept, dropped = ("v", uid) if epoch == LATER else (uid, "v")
    assert (home.metadata.uid, region.set_aside()) == (kept, {dropped})


def test_the_store_learns_again_that_a_global_task_s_volume_became_the_home(region):
    region.hear("node-1", sharing("a", Sharing.NODE))
    region.hear("node-3", sharing("b", Sharing.NODE))
    region.new_era()
    [task] = deploy_sharing(region)
    region.hear("node-3", sharing("b"))
    region.hear_all()
    region.close_window()
    assert region.home(task) == ("node-3", "b")
