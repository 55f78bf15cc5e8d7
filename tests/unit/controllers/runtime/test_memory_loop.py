from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from covey.controllers import Controller, Decision, Moment, View
from covey.controllers.runtime.memory_loop import MemoryLoop
from covey.schemas import Node, Service
from tests.support.controllers.world import World
from tests.support.objects import START, node


class Alarms(Controller[str]):
    name = "alarms"
    watches = (Node,)

    def __init__(self, **seconds):
        self.seconds = seconds

    def reconcile(self, view, key, moment):
        return Decision(wake_at=self.seconds[key] and after(self.seconds[key]))


def after(seconds):
    return START + timedelta(seconds=seconds)


def drain(loop):
    keys = list(loop.queues["alarms"])
    for key in keys:
        loop.step("alarms", key)
    return keys


def test_the_clock_jumps_to_each_keys_latest_timer():
    alarms = Alarms(a=5, b=5, later=1, cleared=2)
    loop = MemoryLoop(View([Node]), [alarms], Moment(START, Random(0)))
    loop.wake("alarms", alarms.seconds)
    drain(loop)
    alarms.seconds |= {"later": 9, "cleared": None}
    loop.wake("alarms", ["later", "cleared"])
    drain(loop)
    alarms.seconds = dict.fromkeys(alarms.seconds)

    assert (loop.advance(after(4)), loop.moment.now) == (False, START)
    assert (loop.advance(), loop.moment.now, drain(loop)) == (True, after(5), ["a", "b"])
    assert (loop.advance(), loop.moment.now, drain(loop)) == (True, after(9), ["later"])
    assert not loop.advance()


def test_a_commit_lands_in_the_view_and_queues_what_it_affects():
    loop, decision = MemoryLoop(View([Node]), [Alarms()], Moment(START, Random(0))), Decision()
    created = decision.create(node("a"))
    loop.commit("dispatcher", decision.changes)
    assert (loop.view.get(Node, "a"), list(loop.queues["alarms"])) == (created, ["a"])


class Labeller(Controller[str]):
    name = "labeller"
    watches = (Service,)

    def reconcile(self, view, key, moment):
        decision, service = Decision(), view.get(Service, key)
        decision.update(service, metadata=replace(service.metadata, labels={"seen": "yes"}))
        return decision


def test_the_world_fails_a_controller_that_writes_anothers_part():
    with pytest.raises(AssertionError, match="labeller wrote metadata"):
        World(controllers=[Labeller()]).apply()


def test_the_world_fails_a_controller_that_misses_a_wake_up():
    deaf = Labeller()
    deaf.affected = lambda view, change: ()
    with pytest.raises(AssertionError, match="labeller was not woken for default/web"):
        World(controllers=[deaf]).apply()
