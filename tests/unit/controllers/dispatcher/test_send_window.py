"""A fleet that is larger than the dispatcher's window."""

import pytest

from covey.controllers.dispatcher.flow_control import WINDOW
from tests.support.controllers.dispatcher import Agent, Rig

FLEET = 3 * WINDOW


def joined_fleet(**spec):
    """Each node has a task that has not been pushed yet."""
    rig = Rig(**spec)
    fleet = [Agent(rig, name=f"many-{number}") for number in range(FLEET)]
    rig.run(20)
    for agent in fleet:
        rig.add_task(agent)
    return rig, fleet


def burst(rig, agents):
    for agent in agents:
        rig.sessions.push(agent.name, bulk=True)


def awaited(rig, agents):
    return [agent for agent in agents if rig.sessions.session(agent.name).in_flight]


def test_a_burst_reaches_every_node_a_window_at_a_time():
    rig, fleet = joined_fleet()
    burst(rig, fleet)
    at_once = []
    for _ in range(8):  # Too soon for any resend, so only answers make room.
        at_once.append(len(awaited(rig, fleet)))
        rig.step()
    assert max(at_once) == WINDOW
    assert all(agent.tasks for agent in fleet)


def test_an_ordinary_change_goes_ahead_of_a_burst():
    rig, fleet = joined_fleet()
    burst(rig, fleet)
    rig.sessions.push(fleet[-1].name)
    rig.run(3)
    assert fleet[-1].tasks
    assert not fleet[-2].tasks


def test_silent_nodes_give_up_their_turn_and_are_served_when_they_return():
    rig, fleet = joined_fleet()
    silent, rig.agents = fleet[:WINDOW], fleet[WINDOW:]
    burst(rig, fleet)
    rig.run(20)
    assert [agent for agent in fleet if not agent.tasks] == silent
    rig.agents = fleet
    rig.run(20)
    assert all(agent.tasks for agent in fleet)


@pytest.mark.parametrize(("policy", "at_once"), [("fence", FLEET), ("wait", WINDOW)])
def test_only_a_lease_that_waits_for_a_new_sessions_set_jumps_the_queue(policy, at_once):
    rig, fleet = joined_fleet(disconnect={"policy": policy, "after": "30s"})
    burst(rig, fleet)
    assert len(awaited(rig, fleet)) == WINDOW
    rig.run(10)
    rig.new_leader()
    rig.run(4)  # Rejoin, Join, Welcome, Sync.
    assert len(awaited(rig, fleet)) == at_once
