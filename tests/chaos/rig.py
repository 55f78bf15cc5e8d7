"""A region whose processes each reach Redis and NATS over links of their own."""

import secrets
from contextlib import suppress

import httpx2
import redis

from covey.bus.messaging.permissions import USERS
from covey.cli.dev.ports import LOOPBACK, Ports
from covey.cli.dev.servers import NATS, REDIS, NatsServer, RedisServer, find_programs
from tests.chaos.links import Links
from tests.chaos.members import Member, Runner
from tests.chaos.schedule import COPIES, EXPOSED, SHELTERED
from tests.support.cluster.dev import Cluster, clean_environment
from tests.support.waiting import eventually

_TIMEOUT_SECONDS = 120


class Rig(Cluster):
    """The API and each controller run twice. The `mortal` copy is the one that gets killed. The
    `lasting` one is only frozen and cut off, so that it runs long enough to show a leak."""

    def __init__(self, directory, timing, controllers):
        super().__init__(directory)
        (directory / "logs").mkdir(parents=True)
        self.members, self.runners, self.apis = {}, {}, []
        self._timing, self._controllers = timing, controllers
        self._ports, self._links = Ports(), Links()
        self.token = secrets.token_hex(20)

    def start(self):
        self._start_servers()
        tuning = {"lease": f"{self._timing.lease}s"}
        tuning |= {"node_timeout": f"{self._timing.node_timeout}s"}
        for copy in COPIES:
            for role in self._controllers:
                self._run(f"{role}.{copy}", ["controller", role], self._plane_urls, tuning)
            listen = f"{LOOPBACK}:{self._ports.pick()}"
            settings = {"listen": listen, "admin_token": self.token}
            self._run(f"api.{copy}", ["api"], self._plane_urls, settings)
            self.apis.append(f"http://{listen}")
        self.http = self.client(self.apis[0], timeout=30)
        token = eventually(lambda: self.ask("/v1/join-token"), _TIMEOUT_SECONDS)["token"]
        for node in (*SHELTERED, *EXPOSED):
            self._start_node(node, token)
        everyone = len(self.runners)
        eventually(lambda: len(self.listed("node") or ()) == everyone, _TIMEOUT_SECONDS)

    def _start_servers(self):
        redis_program, nats_program = find_programs(REDIS, NATS)
        passwords = {user: secrets.token_hex(8) for user in USERS}
        pick, directory = self._ports.pick, self.directory
        self.redis = RedisServer(redis_program, directory / "redis", pick(), secrets.token_hex(8))
        self.nats = NatsServer(nats_program, directory / "nats", pick(), "local", passwords)
        self._plane_urls = {"redis": self.redis.url, "nats": self.nats.url}
        for name, server in (("redis", self.redis), ("nats", self.nats)):
            server.directory.mkdir()
            self._add(Member(name, server.configure(), server.directory, self._log(name)))
            eventually(server.answers, _TIMEOUT_SECONDS)

    def _start_node(self, node, token):
        directory = self.directory / node
        settings = {"node_name": node, "agent_dir": directory, "join_token": token}
        settings |= {"allow": "process", "docker_socket": "off", "node_address": LOOPBACK}
        settings["node_labels"] = f"side={node.partition('-')[0]}"
        self._run(f"agent.{node}", ["agent"], {"nats": self.nats.url_for("agent")}, settings)
        self.runners[node] = Runner(f"runner.{node}", directory)

    def _run(self, name, command, urls, settings):
        env = {f"COVEY_{key.upper()}": str(value) for key, value in settings.items()}
        env |= clean_environment() | {"PYTHON_TEST_CLUSTER": self._mark}
        links = {}
        for peer, url in urls.items():
            login, _, port = url.rpartition(":")
            links[peer] = self._links.open(self._ports.pick(), to=int(port))
            env[f"COVEY_{peer.upper()}_URL"] = f"{login}:{links[peer].port}"
        self._add(Member(name, command, self.directory, self._log(name), env, links))

    def _add(self, member):
        self.members[member.name] = member
        member.start()

    def _log(self, name):
        return self.directory / "logs" / f"{name}.log"

    def close(self):
        """Runners and tasks outlive their agents, and are found by their mark."""
        self.disconnect()
        for member in reversed(self.members.values()):
            member.kill()
        self.kill_all()
        self._links.close()
        self._ports.close()

    def client(self, url, timeout):
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx2.Client(base_url=url, headers=headers, timeout=timeout, trust_env=False)

    def listed(self, kind):
        return (self.ask(f"/v1/{kind}s") or {}).get("items")

    def redis_memory(self):
        with suppress(redis.RedisError):
            with redis.Redis.from_url(self.redis.url, socket_timeout=0.5, retry=None) as client:
                info = client.info()
            return None if info["loading"] else info["used_memory"]
        return None
