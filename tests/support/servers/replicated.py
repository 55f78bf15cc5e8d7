"""Redis with Sentinel, and a NATS cluster, configured as docs/operate/failover.md says."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, suppress
from urllib.request import ProxyHandler, build_opener

import pytest
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from covey.bus.errors import Unavailable
from covey.cli.dev.servers import NATS, REDIS, find_programs
from tests.support.cluster import warm
from tests.support.cluster.dev import clean_environment
from tests.support.paths import ROOT
from tests.support.waiting import eventually, until

PASSWORD = "secret-of-the-test"

_PAGE = ROOT / "docs/operate/failover.md"
_REDIS, _SENTINEL, _TLS, _NATS = re.findall(r"```text\n(.*?)```", _PAGE.read_text(), re.DOTALL)


class Process:
    def __init__(self, stack, directory, command, env=None):
        self._directory, self._command, self._env = directory, command, env
        self.start()
        stack.callback(self.kill)

    def start(self):
        with (self._directory / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._directory, env=self._env, stdout=log, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()


def certify(directory):
    """A certificate for localhost that is its own authority."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    command += " -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    command += " -keyout redis.key -out redis.crt"
    directory.mkdir(exist_ok=True)
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "redis.crt"


class Redises:
    """A master, its replicas and Sentinels. A password of None leaves the lines for it out."""

    def __init__(self, stack, directory, free_port, *, tls=False, password=PASSWORD):
        self._stack, self._directory, self._free_port = stack, directory, free_port
        self._password = password
        self.ca_file = certify(directory) if tls else None
        self.servers, self.sentinels = {}, {}

    def start(self, replicas):
        self.first = self._start(_REDIS, self.servers)
        for _ in range(replicas):
            self._start(f"{_REDIS}replicaof host-1 6379\n", self.servers)
        # Only once it has acknowledged a write does a replica count.
        eventually(lambda: self._copies() == replicas, 60)
        return self

    def watch(self, sentinels, password=PASSWORD):
        """Returns once each Sentinel knows of the others and of the replicas."""
        login = f"requirepass {password}\n" if password else ""
        config = _SENTINEL.replace("requirepass REDIS_PASSWORD\n", login)
        for _ in range(sentinels):
            self._start(config, self.sentinels, "--sentinel")

        def acquainted(port):
            with suppress(RedisError), self.client(port, password) as sentinel:
                master = sentinel.sentinel_master("covey")
                known = master["num-other-sentinels"], master["num-slaves"]
                return known == (sentinels - 1, len(self.servers) - 1)

        eventually(lambda: all(map(acquainted, self.sentinels)), 90)
        return self

    @property
    def url(self):
        scheme = "rediss" if self.ca_file else "redis"
        login = f":{self._password}@" if self._password else ""
        if not self.sentinels:
            return f"{scheme}://{login}localhost:{self.first}"
        hosts = ",".join(f"localhost:{port}" for port in self.sentinels)
        return f"{scheme}+sentinel://{login}{hosts}/covey"

    def client(self, port, password=PASSWORD):
        tls = {"ssl": True, "ssl_ca_certs": str(self.ca_file)} if self.ca_file else {}
        password = self._password and password
        return Redis("localhost", port, password=password, retry=Retry(NoBackoff(), 0), **tls)

    def master(self):
        with self.client(next(iter(self.sentinels))) as sentinel:
            return sentinel.sentinel_master("covey")["port"]

    def _copies(self):
        with suppress(RedisError), self.client(self.first) as master:
            master.publish("test", "")
            return master.wait(len(self.servers) - 1, 200)

    def _start(self, config, group, *flags):
        port = self._free_port()
        config = re.sub(r"^port \d+", f"port {port}", config, flags=re.MULTILINE)
        config = config.replace("host-1 6379", f"host-1 {next(iter(self.servers), port)}")
        config = config.replace("host-1", "localhost") + "bind 127.0.0.1 -::1\n"
        if self.ca_file:
            files = _TLS.replace("ca.crt", "redis.crt").replace(" redis.", " ../redis.")
            config = f"tls-{config}{files}"
        if self._password:
            config = config.replace("REDIS_PASSWORD", self._password)
        else:
            config = re.sub(r".*REDIS_PASSWORD\n", "", config)
        directory = self._directory / str(port)
        directory.mkdir()
        (directory / "server.conf").write_text(config)
        command = [*find_programs(REDIS), str(directory / "server.conf"), *flags]
        group[port] = Process(self._stack, directory, command)
        return port


class NatsCluster:
    def __init__(self, stack, directory, free_port):
        names = [f"host-{number}" for number in (1, 2, 3)]
        self._ports = {name: (free_port(), free_port(), free_port()) for name in names}
        users = warm.run(["nats-config"], env=clean_environment(), input="", timeout=120)
        assert users.returncode == 0, users.stderr
        env = os.environ | dict.fromkeys(re.findall(r"\$(COVEY_\w+)", users.stdout), PASSWORD)
        shared = _NATS
        for name, (_, routes, _) in self._ports.items():
            shared = shared.replace(f"{name}:6222", f"127.0.0.1:{routes}")
        self.servers = {}
        for name, (clients, routes, monitor) in self._ports.items():
            config = shared.replace("host-1", name)
            for usual, port in ((4222, clients), (6222, routes)):
                config = config.replace(f"port: {usual}\n", f'listen: "127.0.0.1:{port}"\n')
            (directory / name).mkdir()
            (directory / name / "users.conf").write_text(users.stdout)
            (directory / name / "nats.conf").write_text(f'{config}http: "127.0.0.1:{monitor}"\n')
            command = [*find_programs(NATS), "--config", "nats.conf"]
            self.servers[name] = Process(stack, directory / name, command, env)

    def urls(self, user):
        ports = (ports[0] for ports in self._ports.values())
        return [f"nats://{user}:{PASSWORD}@127.0.0.1:{port}" for port in ports]

    def stream_leader(self):
        """The server that leads the feed's stream, if both others have caught up with it."""
        for name, (_, _, monitor) in self._ports.items():
            url = f"http://127.0.0.1:{monitor}/jsz?streams=true"
            with suppress(OSError, LookupError), build_opener(ProxyHandler({})).open(url) as answer:
                group = json.load(answer)["account_details"][0]["stream_detail"][0]["cluster"]
                current = [replica["current"] for replica in group["replicas"]]
                if group["leader"] == name and current == [True, True]:
                    return name
        return None


async def answered(ask):
    """A busy machine can keep a replica from answering in time."""

    async def attempt():
        with suppress(Unavailable):
            return [await ask()]

    return (await until(attempt, 180))[0]


@pytest.fixture
def stack(free_port):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_redises(stack, tmp_path_factory, free_port):
    return lambda **options: Redises(stack, tmp_path_factory.mktemp("redis"), free_port, **options)
