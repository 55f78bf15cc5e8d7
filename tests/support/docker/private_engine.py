"""A Docker Engine of the test's own, to configure and to stop."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import psutil
import pytest

from tests.support.agent.driver import TIMEOUT
from tests.support.docker.engine import engine_client
from tests.support.waiting import eventually


class PrivateEngine:
    """It has its own network, mounts, processes and /run, so the machine's Engine is safe."""

    def __init__(self, directory):
        self._directory, self.socket = directory, directory / "socket"
        self._process = None

    def start(self, setup="true", under="", **config):
        """`setup` is shell that runs first, within its namespaces. `under` starts dockerd."""
        (self._directory / "config").write_text(json.dumps(config))
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        daemon = (
            f"mount -t tmpfs tmpfs /run && {setup} && "
            f"exec docker-init -- {under} dockerd --config-file $0/config "
            "--host unix://$0/socket --data-root $0/data --storage-driver vfs "
            "--bridge none --iptables=false"
        )
        with (self._directory / "log").open("ab") as log:
            command = [*apart, "sh", "-c", daemon, self._directory]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: self._process.poll() is not None or self._answers(), TIMEOUT)
        assert self._process.poll() is None, (self._directory / "log").read_text()

    def stop(self):
        if self._process and self._process.poll() is None:
            try:
                psutil.Process(self._process.pid).children()[0].terminate()
                self._process.wait(TIMEOUT)
            finally:
                self._process.kill()

    def _answers(self):
        with suppress(httpx2.HTTPError), engine_client(self.socket) as engine:
            return engine.get("/_ping").is_success


@contextmanager
def own_engine(directory, *setup, **config):
    if os.geteuid() != 0 or not all(map(shutil.which, ["dockerd", "docker-init", "unshare"])):
        pytest.skip("needs root, dockerd and unshare")
    engine = PrivateEngine(directory)
    try:
        engine.start(*setup, **config)
        yield engine
    finally:
        engine.stop()
