"""The processes that faults are aimed at."""

import os
import signal
import subprocess
from contextlib import suppress

from covey.agent.drivers.process.runner.control import runner_pid
from tests.support.cluster import warm


class Member:
    """A server, or a `covey` command if it has an `env`. `links` are its ways to the servers."""

    def __init__(self, name, command, directory, log, env=None, links=None):
        self.name, self.links, self.log = name, links or {}, log
        self._command, self._directory, self._env = command, directory, env
        self._process, self._log_start = None, 0

    @property
    def pid(self):
        """None unless it is there."""
        return self._process.pid if self._process and self._process.poll() is None else None

    @property
    def crashed(self):
        return self._process is not None and self.pid is None

    def log_since_start(self):
        return self.log.read_bytes()[self._log_start :]

    def start(self):
        with self.log.open("ab") as log, open(os.devnull) as nothing:
            self._log_start = log.tell()
            streams = {"stdin": nothing, "stdout": log, "stderr": log}
            if self._env and warm.WANTED:
                self._process = warm.start(self._command, env=self._env, **streams)
            else:
                command = [*warm.COVEY, *self._command] if self._env else self._command
                self._process = subprocess.Popen(
                    command, env=self._env, cwd=self._directory, start_new_session=True, **streams
                )

    def send(self, number):
        if self._process:
            self._process.send_signal(number)

    def kill(self):
        if self._process:
            self.send(signal.SIGKILL)
            self._process.wait()
            self._process = None


class Runner:
    """Its agent starts it."""

    def __init__(self, name, agent_directory):
        self.name, self._directory = name, agent_directory

    @property
    def pid(self):
        return runner_pid(self._directory)

    def start(self):
        pass

    def send(self, number):
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        self.send(signal.SIGKILL)
