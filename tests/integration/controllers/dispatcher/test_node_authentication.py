"""What a machine with the agents' credentials cannot do. The control plane runs in this process."""

import asyncio

import pytest
from redis.asyncio import Redis

from covey.agent.node.identity import Identity
from covey.agent.node.invitation import fetch_join_token
from covey.agent.session.connection import DispatcherClient
from covey.agent.settings import AgentSettings
from covey.api.main import run_api
from covey.api.settings import ApiSettings
from covey.bus.crypto.sealing import NOTICE, Channel, JoinToken, Unreadable, new_private_key
from covey.bus.crypto.sealing import TOKEN as TOKEN_REQUEST
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.client import Client
from covey.common.background import cancel
from covey.controllers.main import run_controllers
from covey.controllers.settings import ControllerSettings
from covey.schemas import Node, Task, TaskState
from covey.schemas.objects.node import Capacity
from covey.schemas.protocol import NodeInfo, Report, Sync, TaggedDownward, Welcome
from tests.support.api.server import TOKEN
from tests.support.objects import document
from tests.support.waiting import until

SEED = "s" * 32
INFO = NodeInfo(
    address="127.0.0.1",
    capacity=Capacity(cpu=4, memory=2**32, disk=2**32),
    arch="amd64",
    os="linux",
    drivers=("process",),
    allows=("process",),
)


class Machine:
    """The agent's real link, with tasks that are only noted."""

    def __init__(self, url, name, token, key=None):
        self.key, self.token = key or new_private_key(), token
        self.tasks, self.contents, self.joins, self.removed = {}, [], 0, False
        self.messenger = Messenger(url, name)
        identity = Identity(node=name, private_key=self.key.hex(), join_token=str(token))
        self.link = DispatcherClient(
            self.messenger, "local", identity, INFO, self, self._joined, self._removed
        )

    def _joined(self):
        self.joins += 1

    def _removed(self):
        self.removed = True

    def assign(self, assignment, spec, contents=None):
        self.contents.append(contents)
        self.tasks[assignment.uid] = report = Report(uid=assignment.uid, state=TaskState.RUNNING)
        self.link.report(report)

    def retain(self, uids):
        self.tasks = {uid: report for uid, report in self.tasks.items() if uid in uids}

    def renew(self, sent_at):
        pass

    forgotten = None

    def receipts(self):
        return []

    def reports(self):
        return list(self.tasks.values())

    async def refused(self, reason):
        await until(lambda: reason in (self.link.unready() or ""))
        assert not (self.joins or self.tasks)


class Fleet:
    def __init__(self, client, agent_url):
        self.client, self.agent_url, self.jobs = client, agent_url, []

    def run(self, *coroutines):
        self.jobs += map(asyncio.create_task, coroutines)

    def start(self, name, token, key=None):
        machine = Machine(self.agent_url, name, token, key)
        self.run(machine.messenger.run(), machine.link.run())
        return machine

    async def join(self, name, token, key=None):
        machine = self.start(name, token, key)

        async def stored():
            return name in {node.metadata.name for node in await self.client.list(Node)}

        await until(lambda: machine.joins)
        await until(stored)
        return machine

    async def deploy(self, name, node, **task):
        placement = {"constraints": [f"node.name == {node}"]}
        task = {"command": ["true"], **task}
        await self.client.apply([document(name, placement=placement, task=task)])
        return await until(lambda: self.task(name, TaskState.RUNNING))

    async def task(self, service, state):
        tasks = await self.client.list(Task, service=service)
        return next((task for task in tasks if task.status.state is state), None)


@pytest.fixture
async def fleet(redis_server, nats_server, free_port, monkeypatch):
    monkeypatch.setenv("COVEY_CLUSTER_SEED", SEED)
    urls = {"redis_url": redis_server.url, "nats_url": nats_server.config.url_for("control")}
    urls["secrets_key"] = "k" * 32
    api = ApiSettings(**urls, listen=f"127.0.0.1:{free_port()}", admin_token=TOKEN)
    names = ["replicated-orchestrator", "scheduler", "dispatcher"]
    async with Client(f"http://{api.listen}", TOKEN, timeout=60) as client:
        fleet = Fleet(client, nats_server.config.url_for("agent"))
        fleet.run(run_api(api), run_controllers(ControllerSettings(**urls), names))
        await asyncio.sleep(0)
        yield fleet
        await cancel(*fleet.jobs)


@pytest.fixture
async def token(fleet):
    return JoinToken.parse(await fleet.client.join_token())


async def test_a_node_can_neither_read_nor_speak_for_another(fleet, token):
    overheard, tap = [], Messenger(fleet.agent_url, "tap")
    tap.subscribe(subjects.to_node("local", "a"), lambda message: overheard.append(message.data))
    fleet.run(tap.run())
    await until(tap.connected.is_set)
    a, b = await fleet.join("a", token), await fleet.join("b", token)
    await fleet.client.set_secret("password", b"hunter2")
    task = await fleet.deploy("web", "a", secrets=[{"name": "password", "env": "PASSWORD"}])
    own = await fleet.deploy("other", "b")
    assert any(a.contents)
    assert set(b.tasks) == {own.metadata.uid}
    assert not any(b.contents)

    await until(lambda: len(overheard) > 2)
    channel = Channel(b.key, token.public_key)
    for envelope in overheard:
        assert b"hunter2" not in envelope
        with pytest.raises(Unreadable):
            channel.open(TaggedDownward, envelope)

    # Even knowing the session's id, and in its own session too.
    lie = Report(uid=task.metadata.uid, state=TaskState.FAILED)
    forged = Sync(session=a.link._session.id, serial=10**6, applied=0, reports=(lie,))
    tap.send(subjects.to_dispatcher("local", "a"), channel.seal(forged))
    await until(lambda: NOTICE in overheard)
    b.link.report(lie)
    b.link.report(Report(uid=own.metadata.uid, state=TaskState.FAILED))
    await until(lambda: fleet.task("other", TaskState.FAILED))
    assert (await fleet.task("web", TaskState.RUNNING)).metadata.uid == task.metadata.uid


async def test_a_name_cannot_be_taken_over(fleet, token):
    await fleet.join("a", token)
    key = (await fleet.client.get(Node, "a")).status.public_key
    await fleet.deploy("web", "a")
    await fleet.start("a", token).refused("another machine has joined under the name a")
    assert (await fleet.client.get(Node, "a")).status.public_key == key


async def test_rotating_the_token_keeps_out_a_removed_machine_and_disturbs_no_other(fleet, token):
    kept, gone = await fleet.join("kept", token), await fleet.join("gone", token)
    task = await fleet.deploy("web", "kept")
    await fleet.client.delete(Node, "gone")
    await until(lambda: gone.removed)
    renamed = fleet.start("renamed", token, gone.key)
    await until(lambda: renamed.removed)
    await fleet.join("new-key", token)  # Deleting alone does not stop this.

    new_token = JoinToken.parse(await fleet.client.rotate_join_token())
    assert str(new_token) == await fleet.client.join_token()
    await fleet.start("gone", token).refused("the join token is not valid")
    await fleet.start("seeded", JoinToken.from_seed(SEED)).refused("the join token is not valid")
    await fleet.join("invited", new_token)
    assert set(kept.tasks) == {task.metadata.uid}
    await cancel(*fleet.jobs[2:4])
    restarted = await fleet.join("kept", token, kept.key)
    await until(lambda: task.metadata.uid in restarted.tasks)


@pytest.fixture
def sharing(monkeypatch):
    monkeypatch.setenv("COVEY_SHARE_JOIN_TOKEN", "true")


async def test_the_dispatcher_shares_only_the_seeds_token(sharing, fleet, token):
    settings = AgentSettings(nats_url=fleet.agent_url, node_name="a")
    await fleet.join("a", JoinToken.parse(await fetch_join_token(settings)))
    await fleet.client.rotate_join_token()
    stale = JoinToken.parse(await fetch_join_token(settings))
    await fleet.start("late", stale).refused("the join token is not valid")


async def test_by_default_it_shares_none(fleet, token):
    heard, asker = [], Messenger(fleet.agent_url, "asker")
    asker.subscribe(subjects.to_node("local", "b"), lambda message: heard.append(message.data))
    fleet.run(asker.run())
    await fleet.join("a", token)
    await until(asker.connected.is_set)
    for message in (TOKEN_REQUEST, b"answered with a notice"):
        asker.send(subjects.to_dispatcher("local", "b"), message)
    assert await until(lambda: heard) == [NOTICE]


async def test_a_wiped_store_with_the_same_seed_stops_no_task(fleet, token, redis_server):
    machine = await fleet.join("a", JoinToken.from_seed(SEED))
    assert machine.link.cluster == token.cluster
    task = await fleet.deploy("web", "a")
    async with Redis.from_url(redis_server.url) as redis:
        await redis.flushall()
    await until(lambda: "empty or another cluster's" in (machine.link.unready() or ""), 60)
    assert set(machine.tasks) == {task.metadata.uid}
    after = JoinToken.parse(await fleet.client.join_token())
    assert after.cluster != token.cluster
    assert after._replace(cluster=token.cluster) == token


def test_a_notice_does_not_end_a_session_that_is_being_answered():
    machine = Machine("nats://127.0.0.1", "a", JoinToken.from_seed(SEED)._replace(cluster=b"x" * 8))
    session = machine.link._session
    session.receive(Welcome(nonce=session.poll()[0].nonce, session="s", heartbeat=3))
    machine.link._receive(Message("", NOTICE))
    assert not session.joining
