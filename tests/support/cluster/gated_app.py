"""A service of real processes, each of which turns ready only when the test admits it."""

import os
import signal
from collections import defaultdict

import psutil

from tests.support.cluster.workloads import processes, shell, state
from tests.support.waiting import eventually

_RUN = 'echo "$COVEY_SLOT $RELEASE" >> "$GATES/started"; exec sleep 600'
_CHECK = {
    "command": ["sh", "-c", 'test -e "$GATES/$COVEY_TASK" -o -e "$GATES/$RELEASE"'],
    "interval": "500ms",
    "timeout": "30s",
    "failures": 100,
    "startPeriod": "10m",
}
_TIMEOUT = 60


def slot_of(task):
    return task["spec"].get("slot") or task["spec"]["node"]


def version_of(task):
    return task["spec"]["version"]


class App:
    def __init__(self, cluster, directory, name="web", **spec):
        self.cluster, self.name, self._spec = cluster, name, spec
        self._gates = directory / name
        self._gates.mkdir()

    # What the operator does

    def apply(self, release, **changes):
        spec = self._spec | changes
        env = {"GATES": str(self._gates), "RELEASE": release}
        spec["task"] = shell(_RUN, env=env, check=_CHECK, **spec.get("task", {}))
        spec["update"] = {"minHealthy": "0s"} | spec.get("update", {})
        self.cluster.apply(self.name, **spec)

    def deploy(self, release, **changes):
        """Apply a release that is ready at once, and return its processes once it has succeeded."""
        self.open(release)
        self.apply(release, **changes)
        self.wait_for(self.cluster.service(self.name)["rollout"]["version"], "successful")
        return self.processes()

    def rollout(self, verb):
        self.cluster.request("POST", f"/v1/namespaces/default/services/{self.name}/rollout/{verb}")

    # What the tasks do

    def open(self, release):
        (self._gates / release).touch()

    def close(self, release):
        (self._gates / release).unlink()

    def admit(self, slot, version):
        """Returns once the store has the task as ready."""
        name = self._announced(slot, version)["metadata"]["name"]
        (self._gates / name).touch()
        path = f"/v1/namespaces/default/tasks/{name}"
        eventually(lambda: self.cluster.get(path)["status"]["ready"], _TIMEOUT)

    def crash(self, slot, version):
        """Returns once the store no longer has the task as running."""
        task = self._announced(slot, version)
        os.kill(task["status"]["pid"], signal.SIGKILL)
        eventually(lambda: task["metadata"]["name"] not in self._names(), _TIMEOUT)

    def _announced(self, slot, version):
        """The task, once its shell has noted its start and made way for `sleep`."""
        task = self.task(slot, version)
        process = psutil.Process(task["status"]["pid"])
        eventually(lambda: process.name() == "sleep", _TIMEOUT)
        return task

    # What can be seen

    def live(self):
        tasks = [task for task in self.cluster.tasks(self.name) if state(task) == "running"]
        return sorted(tasks, key=lambda task: (slot_of(task), task["spec"]["epoch"]))

    def _names(self):
        return {task["metadata"]["name"] for task in self.live()}

    def processes(self):
        return processes(self.live())

    def versions(self):
        """The slot and version of everything that runs."""
        return [(slot_of(task), version_of(task)) for task in self.live()]

    def task(self, slot, version):
        """Waits until such a task runs."""

        def running():
            return [t for t in self.live() if (slot_of(t), version_of(t)) == (slot, version)]

        return eventually(running, _TIMEOUT)[-1]

    def started(self):
        """The releases that each slot has run, in order, as the processes themselves noted."""
        releases = defaultdict(list)
        for line in (self._gates / "started").read_text().splitlines():
            slot, release = line.split()
            releases[int(slot)].append(release)
        return dict(releases)

    def deployments(self):
        """Each one's status, by version."""
        items = self.cluster.get("/v1/deployments", service=self.name)["items"]
        return {version_of(item): item["status"] for item in items}

    def states(self):
        return [status["state"] for _, status in sorted(self.deployments().items())]

    def wait_for(self, version, expected):
        """The status in which that deployment ends."""

        def ended():
            status = self.deployments().get(version, {})
            return status.get("finishedAt") and status

        status = eventually(ended, _TIMEOUT)
        assert status["state"] == expected, status
        return status

    def wait_for_canaries(self, version):
        eventually(lambda: self.deployments()[version]["awaitingPromotion"], _TIMEOUT)
