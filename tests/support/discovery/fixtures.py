"""Real Traefik, started by the example's own script."""

import shutil
import subprocess
from contextlib import ExitStack, suppress

import httpx2
import pytest

from covey.schemas import Metadata
from covey.schemas.api.endpoints import Address, Endpoints
from tests.support.cluster import clean_environment
from tests.support.paths import ROOT

EXAMPLE = ROOT / "examples" / "traefik"


def endpoints(*tags, service="shop", namespace="default", name="web", ports=(), host="127.0.0.1"):
    return Endpoints(
        metadata=Metadata(name=name, namespace=namespace),
        service=service,
        tags=tags,
        addresses=tuple(Address(host=host, port=p, task=f"task-{p}", node="node-1") for p in ports),
    )


class Traefik:
    def __init__(self, listen, http):
        self.url, self._http = f"http://{listen}", http

    def get(self, path="/", host=None):
        """None before it listens, or if a task with no stop.delay ends in mid-answer."""
        with suppress(httpx2.TransportError):
            return self._http.get(self.url + path, headers={"Host": host} if host else {})

    def status(self, path="/", host=None):
        response = self.get(path, host)
        return response and response.status_code


@pytest.fixture
def start_traefik(tmp_path, free_port):
    if not shutil.which("traefik"):
        pytest.skip("traefik is not on the PATH; conda-forge has it")

    def start(url, token):
        listen = f"127.0.0.1:{free_port()}"
        inherited = {k: v for k, v in clean_environment().items() if not k.startswith("TRAEFIK_")}
        own = {"COVEY_URL": url, "COVEY_TOKEN": token, "LISTEN": listen, "NO_PROXY": "*"}
        # An empty home keeps the developer's own traefik.yml out. Its log is captured by pytest.
        home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
        # Linux shares CPU by session. In the tests' own, a busy machine can starve it for seconds.
        process = subprocess.Popen(
            [EXAMPLE / "run-traefik"],
            env=inherited | own | home,
            cwd=tmp_path,
            start_new_session=True,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return Traefik(listen, stack.enter_context(httpx2.Client(timeout=30, trust_env=False)))

    with ExitStack() as stack:
        yield start
