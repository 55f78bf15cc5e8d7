"""A private image registry on loopback."""

import json
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

import httpx2
import pytest

from tests.support.waiting import eventually

LOGIN = b"ada:pass:word\n"
# The bcrypt of "pass:word".
HTPASSWD = "ada:$2y$04$BuxhNA/u9AdpJGiEuH4iNuZSnAcSOsravg97s7PMOSIx9z2qg/cxy"


class Registry(NamedTuple):
    address: str
    server: subprocess.Popen

    def stop(self):
        self.server.kill()
        self.server.wait()


def answers(address):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"http://{address}/v2/", trust_env=False)


@pytest.fixture
def registry(tmp_path, free_port):
    if not shutil.which("docker-registry"):
        pytest.skip("needs a registry: apt-get install docker-registry")
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: answers(address))
            yield Registry(address, server)
        finally:
            server.kill()
