"""A real `covey dev`, driven as a user would drive it: by the command line and over HTTP."""

import os
import signal
import subprocess
import uuid
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from tests.support.cluster import warm
from tests.support.cluster.region import Region
from tests.support.cluster.warm import COVEY
from tests.support.waiting import eventually

_START_SECONDS = 150
_STOP_SECONDS = 90
_MARK = "PYTHON_TEST_CLUSTER"
"""A variable that every child inherits. With this prefix it reaches the runners too."""
LOGGED_CLUSTERS = pytest.StashKey[list]()


def show_logs_on_failure(request, cluster):
    request.node.stash.setdefault(LOGGED_CLUSTERS, []).append(cluster)


def clean_environment():
    """This process's environment, without any way to find the developer's own cluster.

    An agent of root's would join the mesh, and so change the machine's own firewall and routes.
    """
    kept = {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}
    return kept | {"COVEY_NETWORK": "engine"}


class Cluster(Region):
    """It is its own first region. Given `regions`, `self.regions` has each of them by name."""

    def __init__(
        self,
        directory,
        *,
        nodes=3,
        compact=True,
        node_timeout=None,
        regions=(),
        args=(),
        env=None,
        cold=False,
        under=(),
    ):
        """The options are attributes, and may be changed between `stop` and `start`."""
        super().__init__(directory)
        self.regions = {name: Region(directory, name) for name in regions}
        self.node_count = nodes
        self.compact = compact
        self.node_timeout = node_timeout
        self.args = list(args)
        self.env = dict(env or {})
        self.under = under
        """A command that starts `covey dev`, such as one that changes the user."""
        self.cold = cold or not warm.WANTED
        self.process = None
        self._output = directory.with_name(f"{directory.name}.out")
        self._mark = uuid.uuid4().hex
        self._seen = set()

    # Its life

    def arguments(self):
        """What follows `covey` on the command line."""
        command = ["dev", "--dir", str(self.directory), "--port", "0"]
        command += ["--nodes", str(self.node_count), *self.args]
        command += ["--regions", ",".join(self.regions)] if self.regions else []
        command += ["--compact"] if self.compact else []
        command += ["--node-timeout", self.node_timeout] if self.node_timeout else []
        return command

    def launch(self):
        """Start `covey dev`, without waiting for it."""
        command = self.arguments()
        env = clean_environment() | self.env | {_MARK: self._mark}
        with self._output.open("ab") as output, open(os.devnull) as nothing:
            options = {"env": env, "stdin": nothing, "stdout": output, "stderr": output}
            if self.cold or self.under:
                self.process = subprocess.Popen([*self.under, *COVEY, *command], **options)
            else:
                self.process = warm.start(command, **options)

    def start(self):
        """Returns once every node is ready and every controller has a leader."""
        self.launch()
        eventually(lambda: self.process.poll() is not None or self._is_up(), _START_SECONDS)
        assert self.process.poll() is None, f"covey dev did not start:\n{self.output()}"
        for region in self.regions.values():
            region.connect()
        return self.connect()

    def stop(self, number=signal.SIGTERM):
        """Signal `covey dev`, and return its exit code."""
        self.processes()
        self.process.send_signal(number)
        return self.process.wait(_STOP_SECONDS)

    def close(self):
        """Stop, and fail if any process is left. None is, afterwards."""
        if self.process is None:
            return
        for region in (self, *self.regions.values()):
            region.disconnect()
        try:
            self.resume()
            if self.process.poll() is None:
                assert self.stop() == 0, self.output()
        finally:
            left = self.processes()
            described = [_describe(process) for process in left]
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()
        assert not described, f"covey dev left processes behind: {described}"

    def _is_up(self):
        with suppress(FileNotFoundError):
            return self._cluster_file()["pid"] == self.process.pid

    # Its processes

    def resume(self):
        """Wake whatever was frozen with SIGSTOP."""
        for process in self.processes():
            with suppress(psutil.Error):
                process.resume()

    def processes(self):
        """Every live process that this cluster started, tasks included."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                variables = process.environ()
                in_directory = variables.get("COVEY_TASK_DIR", "").startswith(f"{self.directory}/")
                if in_directory or variables.get(_MARK) == self._mark or self._is_dev(process):
                    # Redis overwrites its environment, so descendants are noted too.
                    self._seen.update([process, *process.children(recursive=True)])
        return [process for process in self._seen if _is_alive(process)]

    def kill_all(self):
        """Kill each of `processes`, and wait until none is left."""

        def all_ended():
            left = self.processes()
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            return not left

        eventually(all_ended, 120)

    def _is_dev(self, process):
        """A fork shows its parent's environment, which lacks the mark."""
        return self.process and process.pid == self.process.pid and self.process.poll() is None

    def output(self):
        """What `covey dev` has printed."""
        return self._output.read_text()

    def log_tails(self, lines=15):
        paths = [self._output, *sorted(self.directory.glob("logs/**/*.log"))]
        return "\n".join(
            "\n".join([f"--- {path}", *path.read_text(errors="replace").splitlines()[-lines:]])
            for path in paths
            if path.exists()
        )

    # The command line

    @property
    def cli_env(self):
        return clean_environment() | {"COVEY_CONFIG": str(self.directory / "client.yaml")}

    def covey(self, *args, check=True, input="", timeout=120):
        """Run the real command. With `check`, any exit code but 0 fails the test."""
        arguments = list(map(str, args))
        options = {"env": self.cli_env, "input": input, "timeout": timeout}
        if self.cold:
            result = subprocess.run([*COVEY, *arguments], capture_output=True, text=True, **options)
        else:
            result = warm.run(arguments, **options)
        if check:
            assert result.returncode == 0, f"covey {args}:\n{result.stdout}{result.stderr}"
        return result


def _is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def _describe(process):
    with suppress(psutil.Error):
        return process.pid, " ".join(process.cmdline())
    return process.pid, "ended just now"


@pytest.fixture
def new_cluster(request, tmp_path_factory):
    """Makes a `Cluster` of the test's own, not yet started, from `Cluster`'s options."""
    with ExitStack() as clusters:

        def make(**options):
            cluster = Cluster(tmp_path_factory.mktemp("cluster") / "dev", **options)
            show_logs_on_failure(request, cluster)
            return clusters.enter_context(closing(cluster))

        yield make


@pytest.fixture
def start_cluster(new_cluster):
    """Starts a cluster of the test's own, for a test that changes nodes or kills processes."""
    return lambda **options: new_cluster(**options).start()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("shared") / "dev")) as cluster:
        yield cluster.start()


@pytest.fixture
def cluster(request, shared_cluster):
    """This worker's compact cluster of three nodes. Its services are deleted after the test."""
    show_logs_on_failure(request, shared_cluster)
    yield shared_cluster
    shared_cluster.resume()
    shared_cluster.delete_services()
