"""The commands and calls on a whole cluster, with its own relay."""

import json
import subprocess
from contextlib import contextmanager

from covey.cli.config import find_target
from covey.client import Change, Client
from covey.schemas import Deployment, Service, Task
from tests.support.cluster.warm import COVEY
from tests.support.objects import document
from tests.support.waiting import until


@contextmanager
def running(cluster, path, *arguments):
    """Gives a function that reads what the command has printed so far."""
    with path.open("w") as output:
        process = subprocess.Popen([*COVEY, *arguments], env=cluster.cli_env, stdout=output)
    try:
        yield path.read_text
    finally:
        process.kill()
        process.wait()


async def test_following_a_service_from_birth_to_deletion(cluster, tmp_path, monkeypatch, gather):
    monkeypatch.setenv("COVEY_CONFIG", cluster.cli_env["COVEY_CONFIG"])
    async with Client(*find_target(None)) as client:
        tasks = gather(client.watch(Task, selector="followed=yes"))
        await until(lambda: tasks)
        start = tasks[0].position
        with running(cluster, tmp_path / "out", "get", "svc", "-w", "--after", start) as printed:
            manifest = document("followed", labels={"followed": "yes"}, update={"minHealthy": "0s"})
            [applied] = await client.apply([manifest])
            deployment = await client.wait(Deployment, applied.deployment, timeout=90)
            assert deployment.status.state == "successful"
            assert (await client.wait(Service, "followed", timeout=90)).status.ready == 1
            await until(lambda: any(isinstance(n, Change) and n.object.serving for n in tasks), 90)
            await until(lambda: ["followed", "replicated", "healthy"] in rows(printed(), 1, 4), 90)
            [task] = await client.list(Task, selector="followed=yes")
            assert task.serving
            await client.delete(Service, "followed")
            await until(lambda: ["deleted", "followed"] in rows(printed(), 0, 2), 90)
            await until(lambda: tasks[-1].type == "deleted", 90)

    chosen = ("--service", "followed", "--kind", "services")
    lines = cluster.covey("events", "--after", start, *chosen, "-o", "json").stdout.splitlines()
    types = [json.loads(line)["type"] for line in lines]
    assert (types[0], types[-1]) == ("covey.service.created", "covey.service.deleted")
    recent = cluster.covey("events", "--service", "followed", "--tail", "500").stdout
    assert ["service", "deleted", "followed"] in rows(recent, 2, 5)
    refused = cluster.covey("events", "--after", "yesterday", check=False)
    assert refused.returncode == 1
    assert "not a position" in refused.stderr


def rows(text, first, last):
    return [line.split()[first:last] for line in text.splitlines()]
