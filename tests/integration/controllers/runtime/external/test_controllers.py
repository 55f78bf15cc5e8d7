"""A user's controller, with all that it needs in this process: the API and the relay."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import httpx2
import pytest
from redis import Redis

from covey.api.main import run_api
from covey.client import Unauthorized, Unavailable
from covey.common.background import cancel
from covey.controllers import Controller, Decision, serve
from covey.controllers.main import run_controllers
from covey.controllers.runtime.external.informer import Informer
from covey.controllers.runtime.external.writes import calls_for
from covey.controllers.settings import ControllerSettings
from covey.schemas import CoveyError, Metadata, Node, Service, ServiceVersion
from covey.schemas.objects.node import Availability
from covey.testing import Cluster
from tests.support.api.server import TOKEN
from tests.support.cluster.dev import clean_environment
from tests.support.objects import document
from tests.support.waiting import until


@pytest.fixture
async def background(api):
    """Starts a coroutine, which runs until the test ends."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in reversed(tasks):
        await cancel(task)


@pytest.fixture
async def start(background, settings):
    """Starts a user's controller."""
    relay = ControllerSettings(redis_url=settings.redis_url, nats_url=settings.nats_url)
    background(run_controllers(relay, ["relay"]))
    url = f"http://{settings.listen}"
    return lambda controller, **options: background(serve(controller, url, TOKEN, **options))


class Recorder(Controller[str]):
    name = "recorder"
    watches = (Service,)

    def __init__(self):
        self.replicas = {}

    async def act(self, key, context):
        self.replicas = {key: s.spec.replicas for key, s in context.view.all(Service).items()}


class Tidy(Controller[str]):
    name = "tidy"
    watches = (Service, Node)

    def reconcile(self, view, key, moment):
        decision = Decision()
        if service := view.get(Service, key):
            labels = service.metadata.labels
            if "doomed" in labels:
                decision.delete(service)
            elif "team" not in labels:
                decision.update(service, metadata=replace(service.metadata, labels={"team": "x"}))
            else:
                decision.update(service, spec=replace(service.spec, replicas=2))
        return decision


async def test_decisions_are_carried_out_through_the_api(start, client):
    await client.apply([document(), document("other", "shop")])
    start(Tidy())
    await client.apply([document("old", labels={"doomed": "yes"})])

    async def tidied():
        services = await client.list(Service)
        found = {s.metadata.key: (s.metadata.labels, s.spec.replicas) for s in services}
        return found == {"default/web": ({"team": "x"}, 2), "shop/other": ({}, 1)}

    await until(tidied, 60)


async def test_a_decision_may_steer_a_node_but_not_invent_one(client, controllers):
    node = Node(metadata=Metadata(name="n", uid="u"))
    await controllers.write("dispatcher", None, node)
    decision = Decision()
    node = decision.update(node, metadata=replace(node.metadata, labels={"zone": "a"}))
    decision.update(node, spec=replace(node.spec, availability=Availability.CORDONED))
    for call in calls_for(decision, client):
        await call()
    stored = await client.get(Node, "n")
    assert (stored.metadata.labels, stored.spec.availability) == ({"zone": "a"}, "cordoned")

    decision.create(Node(metadata=Metadata(name="new")))
    with pytest.raises(CoveyError, match="cannot write that to Node new"):
        calls_for(decision, client)


async def test_keys_are_retried_and_woken_and_a_slow_one_holds_up_no_other(start, client):
    looks = []

    class Moody(Recorder):
        async def act(self, key, context):
            if key == "default/slow":
                await asyncio.Event().wait()
            looks.append(key)
            if len(looks) < 4:
                raise RuntimeError("not yet")
            return 0.01 if len(looks) < 10 else None

    await client.apply([document("slow"), document()])
    start(Moody())
    await until(lambda: len(looks) >= 10, 60)


async def test_the_view_outlasts_the_api_and_an_emptied_store(
    start, background, api, client, settings, redis_server
):
    recorder = Recorder()
    await client.apply([document()])
    start(recorder)
    await until(lambda: recorder.replicas == {"default/web": 1}, 60)

    async def apply(manifest):
        with suppress(Unavailable):
            return await client.apply([manifest])

    await cancel(api)
    background(run_api(settings))
    await until(lambda: apply(document(replicas=2)), 60)
    await until(lambda: recorder.replicas == {"default/web": 2}, 60)

    with Redis.from_url(redis_server.url) as redis:
        redis.flushall()
    await until(lambda: apply(document("new")), 60)
    await until(lambda: recorder.replicas == {"default/new": 1}, 60)


async def test_a_deletion_that_the_feed_never_showed_is_told_as_a_change(background, client):
    """No relay runs here."""
    await client.apply([document()])
    mirror, gone = Informer(client, [Service], None), []
    mirror.listeners.append(lambda changes: gone.extend(c.old for c in changes if not c.new))
    background(mirror.run())
    await mirror.catch_up()
    await client.delete(Service, "web")
    await mirror.catch_up()
    assert [service.metadata.name for service in gone] == ["web"]
    assert not mirror.view.all(Service)


PROGRAM = """
from covey.controllers import Controller, run
from covey.schemas import Service

class Doubler(Controller[str]):
    name = "recorder"
    watches = (Service,)

    async def act(self, key, context):
        if context.view.get(Service, key).spec.replicas == 1:
            await context.client.scale("web", 2)

run(Doubler())
"""


async def test_a_standby_takes_over_from_a_frozen_process_and_hands_back(
    start, client, settings, free_port
):
    address = f"127.0.0.1:{free_port()}"
    env = {"COVEY_URL": f"http://{settings.listen}", "COVEY_TOKEN": TOKEN, "COVEY_LEASE": "2s"}
    env = clean_environment() | env | {"COVEY_METRICS_LISTEN": address}

    async def doubled():
        return (await client.get(Service, "web")).spec.replicas == 2

    await client.apply([document()])
    process = subprocess.Popen([sys.executable, "-P", "-c", PROGRAM], env=env)
    try:
        await until(doubled, 60)
        async with httpx2.AsyncClient(base_url=f"http://{address}", trust_env=False) as http:
            assert (await http.get("/healthz", timeout=60)).status_code == 200
            metrics = (await http.get("/metrics", timeout=60)).text
        assert 'covey_leader{controller="default/recorder"}' in metrics

        standby = Recorder()
        serving = start(standby)
        process.send_signal(signal.SIGSTOP)
        await until(lambda: standby.replicas == {"default/web": 2}, 60)

        process.send_signal(signal.SIGCONT)
        await cancel(serving)
        await client.scale("web", 1)
        await until(doubled, 60)
        process.terminate()
        assert await asyncio.to_thread(process.wait, 60) == 0
    finally:
        process.kill()
        process.wait()


async def test_what_cannot_work_is_said_at_once(api, settings, tmp_path):
    url = f"http://{settings.listen}"
    cluster = Cluster(tmp_path)
    cluster.url, cluster.token = url, "wrong"
    with pytest.raises(Unauthorized):
        async with cluster.running(Recorder()):
            await asyncio.Event().wait()
    for body, problem in [
        ({"name": "Not a name"}, "Mine.name"),
        ({"watches": Service}, "Mine.watches must be a tuple"),
        ({"watches": (ServiceVersion,)}, "Mine.watches must be a tuple"),
        ({"act": Controller.act}, "either `reconcile` or"),
        ({"act": lambda *_: None}, "async def act"),
    ]:
        with pytest.raises(CoveyError, match=problem):
            await serve(type("Mine", (Recorder,), body)(), url, TOKEN)
