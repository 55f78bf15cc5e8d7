"""Real Redis and NATS servers, configured as `covey dev` configures them."""

import secrets
import subprocess

import pytest
import redis

from covey.bus.messaging.permissions import USERS
from covey.cli.dev.servers import NATS, REDIS, NatsServer, RedisServer, find_programs
from tests.support.waiting import eventually


class Server:
    """A server process that can be killed, and started again on the same port and data."""

    def __init__(self, config):
        self.config = config
        self.url = config.url
        self.port = config.port
        self.directory = config.directory
        self._command = config.configure()
        self._process = None

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        """Returns once the server answers."""
        assert self._process is None, "the server is already running"
        log = self.directory / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        eventually(lambda: self._process.poll() is not None or self.config.answers())
        assert self._process.poll() is None, log.read_text()

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()


def redis_in(directory, port):
    [program] = find_programs(REDIS)
    return Server(RedisServer(program, directory, port, secrets.token_hex(8)))


class _NatsWithTester(NatsServer):
    """It has one more user, which may do anything."""

    @property
    def url(self):
        return self.url_for("tester")

    def configure(self):
        command, path = super().configure(), self.directory / "nats.conf"
        tester = f'users: [\n    {{user: tester, password: "{self.passwords["tester"]}"}}'
        path.write_text(path.read_text().replace("users: [", tester))
        return command


def nats_in(directory, port, region="local"):
    """Its `url` may do anything; the other URLs of its `config` are restricted."""
    [program] = find_programs(NATS)
    passwords = {user: secrets.token_hex(8) for user in (*USERS, "tester")}
    return Server(_NatsWithTester(program, directory, port, region, passwords))


@pytest.fixture
def redis_server(tmp_path_factory, free_port):
    with redis_in(tmp_path_factory.mktemp("redis"), free_port()) as server:
        yield server


@pytest.fixture
def nats_server(tmp_path_factory, free_port):
    with nats_in(tmp_path_factory.mktemp("nats"), free_port()) as server:
        yield server


@pytest.fixture
def redis_client(redis_server):
    """A plain client of `redis_server`."""
    with redis.Redis.from_url(redis_server.url) as client:
        yield client
