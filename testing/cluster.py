"""A private `covey dev` for tests."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

from covey.client import Client, NotFound
from covey.common.background import cancel
from covey.controllers import Controller, serve
from covey.schemas import Availability, Config, CoveyError, Job, Node, Secret, Service, Task, Volume
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

_START_SECONDS = 150
_STOP_SECONDS = 90
_POLL_SECONDS = 0.05


class Cluster:
    """Real Redis, NATS, controllers and agents on loopback. Use it with `with`."""

    url: str
    token: str

    def __init__(self, directory: Path, *, nodes: int = 1) -> None:
        self.directory = directory
        """Its state, and its processes' logs under `dev/logs`."""
        self._nodes = nodes
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        command = [sys.executable, "-P", "-m", "covey.cli", "dev", "--compact", "--port", "0"]
        command += ["--dir", str(self.directory / "dev"), "--nodes", str(self._nodes)]
        # The developer's settings are for another cluster.
        env = {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / "output").open("wb") as output:
            self._process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            region = self._await_region(self._process)
        except BaseException:
            self.__exit__()
            raise
        self.url, self.token = region["api"], region["token"]
        return self

    def __exit__(self, *_: object) -> None:
        if process := self._process:
            self._process = None
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            finally:
                process.kill()

    def _await_region(self, process: subprocess.Popen[bytes]) -> Any:
        deadline = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                described = json.loads((self.directory / "dev" / "cluster.json").read_text())
                if described["pid"] == process.pid:
                    return next(iter(described["regions"].values()))
            time.sleep(_POLL_SECONDS)
        output = (self.directory / "output").read_text(errors="replace")
        raise CoveyError(f"the test cluster did not start:\n{output}")

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a `covey` command or a controller's process at it."""
        return {"COVEY_URL": self.url, "COVEY_TOKEN": self.token}

    def client(self) -> Client:
        return Client(self.url, self.token)

    @asynccontextmanager
    async def running(self, controller: Controller[Any], **options: Any) -> AsyncGenerator[None]:
        """Run a controller during the block, with `serve`'s options. Its error ends the block."""
        block = asyncio.current_task()
        assert block is not None
        serving = asyncio.create_task(serve(controller, self.url, self.token, **options))

        def interrupt(_: object) -> None:
            block.cancel()

        serving.add_done_callback(interrupt)
        try:
            yield
        finally:
            if not serving.remove_done_callback(interrupt):
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(0)  # Takes the interruption, if it is yet to come.
                block.uncancel()
                serving.result()
            await cancel(serving)

    async def reset(self) -> None:
        """Delete every job, service, volume, secret and config, and make each node active."""
        async with self.client() as client, asyncio.timeout(_STOP_SECONDS):
            await _delete_all(client, Job)
            await _delete_all(client, Service)
            while await client.list(Task):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            for kind in (Volume, Secret, Config):
                await _delete_all(client, kind)
            for node in await client.list(Node):
                if node.spec.availability != Availability.ACTIVE:
                    await client.set_availability(node.metadata.name, Availability.ACTIVE)


async def _delete_all(client: Client, kind: type[Job | Service | Volume | Secret | Config]) -> None:
    for obj in await client.list(kind):
        with suppress(NotFound):
            namespace = obj.metadata.namespace or DEFAULT_NAMESPACE
            await client.delete(kind, obj.metadata.name, namespace=namespace)
