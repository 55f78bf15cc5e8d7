"""A Nomad server with Raft on disk, and a separate client. They end with their namespace."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2

from bench.isolation import require_isolation
from tests.support.waiting import eventually

Json = dict[str, Any]

NOMAD = "Nomad"
LOOPBACK, HTTP_PORT, RPC_PORT = "127.0.0.1", 4646, 4647

# Left to itself, Nomad probes cloud metadata addresses, Consul, Vault and an update host.
_COMMON = f"""
bind_addr = "{LOOPBACK}"
advertise {{
  http = "{LOOPBACK}"
  rpc = "{LOOPBACK}"
  serf = "{LOOPBACK}"
}}
log_level = "warn"
disable_update_check = true
consul {{
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
client {{
  network_interface = "lo"
  options = {{
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }}
}}
"""
_SERVER = """
server {
  enabled = true
  bootstrap_expect = 1
  job_max_count = 0
}
limits { rpc_max_conns_per_client = 0 }
"""
_CLIENT = f"""
ports {{ http = {HTTP_PORT + 10} }}
client {{
  enabled = true
  memory_total_mb = MEMORY
  servers = ["{LOOPBACK}:{RPC_PORT}"]
}}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
"""


class Nomad:
    def __init__(self, *, client: bool, memory_mb: int = 0) -> None:
        """`memory_mb` is what the client offers. 0 is all of the machine's."""
        require_isolation()
        self.folder = Path(tempfile.mkdtemp())
        self.env = os.environ | {"CHECKPOINT_DISABLE": "1"}
        self.pids: dict[str, int] = {}
        self._http = httpx2.Client(
            base_url=f"http://{LOOPBACK}:{HTTP_PORT}/v1", timeout=60, trust_env=False
        )
        self._start("server", _SERVER, lambda: self.get("/status/leader"))
        if client:
            self._start("client", _CLIENT.replace("MEMORY", str(memory_mb)), self.ready_nodes)

    def get(self, path: str) -> Any:
        return self._http.get(path).raise_for_status().json()

    def ready_nodes(self) -> int:
        return sum(node["Status"] == "ready" for node in self.get("/nodes"))

    def submit(self, job: Json) -> None:
        answer = self._http.post("/jobs", json={"Job": job})
        if not answer.is_success:
            raise RuntimeError(f"Nomad refused the job: {answer.text}")

    def follow(self, path: str, done: Callable[[Any], bool], timeout: float, pause: float) -> bool:
        """Nomad holds each answer until it changes. False on a timeout."""
        deadline, index = time.monotonic() + timeout, "0"
        while (left := deadline - time.monotonic()) > 0:
            answer = self._http.get(path, params={"index": index, "wait": f"{min(left, 10):.3f}s"})
            if done(answer.raise_for_status().json()):
                return True
            index = answer.headers["X-Nomad-Index"]
            time.sleep(pause)
        return False

    def _start(self, name: str, settings: str, ready: Callable[[], object]) -> None:
        common, own = self.folder / "common.hcl", self.folder / f"{name}.hcl"
        common.write_text(_COMMON)
        own.write_text(settings)
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            command = ["nomad", "agent", f"-config={common}", f"-config={own}"]
            command += [f"-node={name}", f"-data-dir={self.folder / name}"]
            agent = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        self.pids[name] = agent.pid

        def started() -> object:
            if agent.poll() is not None:
                raise RuntimeError(f"Nomad's {name} exited:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
            with suppress(httpx2.HTTPError):
                return ready()

        eventually(started, 60)
