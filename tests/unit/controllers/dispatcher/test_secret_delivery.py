"""Values on their way from the side hash to a node's workload, over sealed sessions."""

import asyncio
import os
from dataclasses import replace

import pytest

from covey.bus.crypto.keyring import Keyring, new_key
from covey.bus.store.side_hash import seal_value
from covey.common.background import cancel
from covey.controllers import Decision
from covey.controllers.domain.rollouts import start
from covey.schemas import Task, TaskState
from covey.schemas.objects.secrets import MAX_VALUE_BYTES
from covey.schemas.protocol import Report, TaggedDownward, Update
from tests.support.controllers.dispatcher import Agent, Rig
from tests.support.controllers.secrets import store_secret, uses
from tests.support.objects import manifest

KEYRING = Keyring(new_key(), "the API")


class Node(Agent):
    """Like a real one, it starts a task only once it has the values."""

    given = None

    def assign(self, assignment, spec, contents=None):
        self.given = contents or self.given
        if contents or not assignment.run:
            super().assign(assignment, spec)
        elif assignment.uid not in self.tasks:
            self.session.report(Report(uid=assignment.uid, state=TaskState.STARTING))


class SecretsRig(Rig):
    def __init__(self, values, seed=0):
        super().__init__(seed)
        self.side_hash, self.node = {}, Node(self)
        decision = Decision()
        for name, value in values.items():
            revision = store_secret(self.view, name, decision, self.moment, KEYRING.first)
            self.side_hash[revision.value_id] = seal_value(revision, value, KEYRING)
        self.commit(decision)
        self.service = start.apply(
            self.view, manifest("web", "default", task=uses(*values)), decision, self.moment
        )
        self.commit(decision)

    def add_user(self, desired="running"):
        self.add_task()
        task = list(self.view.all(Task).values())[-1]
        self.put(replace(task, spec=replace(task.spec, version=2, desired=desired)))

    async def serve(self, steps, keyring=KEYRING):
        async def read(id_):
            return self.side_hash.get(id_)

        sessions = self.sessions
        loading = asyncio.create_task(sessions.secrets.load(self, read, keyring, sessions.push))
        for _ in range(steps):
            self.step()
            await asyncio.sleep(0)
        await cancel(loading)

    def updates_with_values(self):
        sent = (envelope for direction, _, envelope in self.history if direction == "down")
        opened = (self.node.channel.open(TaggedDownward, e) for e in sent if e.startswith(b"S"))
        return [message for message in opened if isinstance(message, Update) and message.contents]


async def test_values_go_only_with_a_task_that_is_to_run_and_again_in_a_new_session():
    rig = SecretsRig({"db": b"hunter2"})
    rig.add_task()
    rig.add_user(desired="shutdown")
    await rig.serve(30)
    assert rig.updates_with_values() == []

    rig.add_user()
    await rig.serve(30)
    rig.add_user()
    await rig.serve(30)
    assert rig.node.given == {"secret/db": b"hunter2"}
    assert [task.status.state for task in rig.view.all(Task).values()][2:] == ["running"] * 2
    assert len(rig.updates_with_values()) == 1

    rig.node.given = None
    rig.new_leader()
    await rig.serve(60)
    assert rig.node.given == {"secret/db": b"hunter2"}


@pytest.mark.parametrize("seed", range(5))
async def test_a_node_that_dropped_the_values_gets_them_again_whatever_is_lost(seed):
    rig = SecretsRig({"db": b"hunter2"}, seed)
    for _ in range(4):
        rig.add_user()
        rig.faults = 0.3
        await rig.serve(20)
        rig.faults = 0
        await rig.serve(100)
        [task] = [task for task in rig.view.all(Task).values() if task.wanted]
        assert task.status.state == "running"
        rig.put(replace(task, spec=replace(task.spec, desired="shutdown")))
        await rig.serve(seed)


async def test_the_largest_values_come_in_messages_that_nats_takes():
    values = {name: os.urandom(MAX_VALUE_BYTES) for name in ("a", "b", "c")} | {"empty": b""}
    rig = SecretsRig(values)
    rig.add_user()
    await rig.serve(30)
    assert rig.node.given == {f"secret/{name}": value for name, value in values.items()}
    assert max(len(envelope) for *_, envelope in rig.history) < 2**20


async def test_without_the_key_a_running_task_runs_on_and_a_new_one_says_why_it_waits():
    rig = SecretsRig({"db": b"hunter2"})
    rig.add_user()
    await rig.serve(30)
    rig.new_leader()
    rig.add_user()
    await rig.serve(60, Keyring(new_key(), "the dispatcher"))
    old, new = (task.status for task in rig.view.all(Task).values())
    assert (old.state, old.reason, new.state) == ("running", "", "starting")
    assert f"cannot be given secret db: it is encrypted with key {KEYRING.first}" in new.reason

    rig.new_leader()
    await rig.serve(60)
    assert {task.status.state for task in rig.view.all(Task).values()} == {"running"}


async def test_one_secrets_stored_value_cannot_stand_in_for_anothers():
    rig = SecretsRig({"db": b"hunter2", "other": b"x"})
    db, other = rig.side_hash
    rig.side_hash[other] = rig.side_hash[db]
    rig.add_user()
    await rig.serve(30)
    [task] = rig.view.all(Task).values()
    assert rig.node.given is None
    assert "secret other: its stored value is damaged" in task.status.reason
