"""The leader's timer, and what it may still do once its term is over."""

import pytest

from covey.bus.errors import Unavailable
from covey.schemas import Node
from covey.schemas.protocol import LogPage, LogQuery, RelayedQuery
from tests.support.controllers.dispatcher import SETTINGS, Agent, Rig

TIMEOUT = SETTINGS.node_timeout.total_seconds()


@pytest.fixture
def rig():
    rig = Rig()
    Agent(rig)
    rig.run(10)
    return rig


def test_a_tick_declares_a_silent_node_down_once_its_timeout_has_passed(rig):
    rig.agents.clear()
    rig.run(int(TIMEOUT - 2) * 10)
    assert rig.view.get(Node, "node-1").status.state == "ready"
    rig.run(25)
    assert rig.view.get(Node, "node-1").status.state == "down"
    assert rig.sessions.session("node-1") is None


def test_a_leader_that_hears_no_echo_steps_down_and_blames_no_node(rig):
    rig.time += 2 * TIMEOUT
    with pytest.raises(Unavailable):
        rig.leader.tick()
    assert not rig.leader.reconcile(rig.view, "node-1", rig.moment).changes
    assert rig.sessions.session("node-1")


def test_a_deposed_leader_sends_nothing(rig):
    rig.valid = False
    rig.history.clear()
    rig.add_task()
    rig.run(30)
    assert {direction for direction, *_ in rig.history} == {"up"}


def test_a_query_for_a_node_without_a_session_is_answered_with_an_error(rig):
    answers = []
    rig.sessions.relay(RelayedQuery(node="node-2", query=LogQuery(uid="a")), answers.append)
    assert answers == [LogPage(error="node node-2 is not connected")]
