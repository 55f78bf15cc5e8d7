"""A whole agent, over real NATS, against a dispatcher that says that the node was deleted."""

import asyncio

from structlog.testing import capture_logs

from covey.agent.main import run_agent
from covey.agent.node.identity import forget_if_removed, load_identity
from covey.agent.settings import AgentSettings
from covey.bus.crypto.sealing import Channel, ClusterIdentity, JoinEnvelope
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Messenger
from covey.schemas.protocol import Join, Refusal
from tests.support.agent.node import POLITE, POLITE_STOP, alive, sh
from tests.support.waiting import running, until

CLUSTER = ClusterIdentity.load(ClusterIdentity.generate())
TOKEN = str(CLUSTER.join_token)


async def readiness(port):
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return ""
    writer.write(b"GET /readyz HTTP/1.1\r\n\r\n")
    answer = await reader.read()
    writer.close()
    return answer.decode()


async def test_a_deleted_node_stops_its_tasks_and_stays_out(node, nats_server, free_port):
    dispatcher, joins, port = Messenger(nats_server.url, "dispatcher"), [], free_port()

    def refuse(message):
        envelope = JoinEnvelope.unpack(message.data)
        channel = Channel(CLUSTER.private_key, envelope.public_key)
        joins.append(channel.open(Join, envelope.sealed))
        refusal = Refusal(nonce=joins[-1].nonce, reason="deleted", removed=True)
        dispatcher.send(subjects.to_node("east", "node-1"), channel.seal(refusal))

    async def says_deleted():
        answer = await readiness(port)
        return "503" in answer and "was deleted" in answer

    dispatcher.subscribe(subjects.to_dispatcher("east", "node-1"), refuse)
    settings = AgentSettings(
        allow="all",
        network="engine",
        nats_url=nats_server.url,
        region="east",
        node_name="node-1",
        node_address="127.0.0.1",
        agent_dir=node.directory,
        join_token=TOKEN,
        metrics_listen=f"127.0.0.1:{port}",
    )
    async with running(dispatcher.run()):
        for uid in ("first", "later"):
            farewell = node.directory / f"bye-{uid}"
            await node.restart()
            node.assign(uid, sh(POLITE.replace("> bye", f"> {farewell}")), task=POLITE_STOP)
            (pid,) = await node.written(uid, "pid")
            await node.stop()
            with capture_logs() as logs:
                async with running(run_agent(settings)):
                    await until(says_deleted)
                    await until(lambda pid=pid: not alive(int(pid)))
            assert farewell.exists()
            assert any("delete its directory" in entry["event"] for entry in logs)
            assert load_identity(node.directory, "node-1", TOKEN).removed
    assert len({join.nonce for join in joins}) == 1

    old_key = load_identity(node.directory, "node-1", None).private_key
    assert forget_if_removed(node.directory)
    assert load_identity(node.directory, "node-1", TOKEN).private_key != old_key
