"""Three joined regions, and a service whose tasks become ready, or fail, when the test says so."""

import itertools
import json
import subprocess
from contextlib import closing

import pytest

from tests.support.cluster.dev import Cluster, show_logs_on_failure
from tests.support.cluster.warm import COVEY
from tests.support.waiting import eventually

REGIONS = ("east", "west", "south")

_SCRIPT = """
gate="$GATES/$VERSION.$COVEY_REGION"
until [ -e "$gate.pass" ]; do
    [ -e "$gate.fail" ] && echo "$VERSION is broken here" >&2 && exit 7
    sleep 0.1
done
touch up
exec sleep 600
"""


class GatedService:
    def __init__(self, cluster, name, gates):
        self.cluster, self.name, self._gates = cluster, name, gates
        self._commands = []

    # What its tasks do

    def let_pass(self, version, *regions):
        for region in regions or REGIONS:
            (self._gates / f"{version}.{region}.pass").touch()

    def let_fail(self, version, region):
        (self._gates / f"{version}.{region}.fail").touch()

    # Changing it

    def manifest(self, version, regions=REGIONS, spec=None, **multiregion):
        """`regions` has names, or whole entries. `spec` replaces keys of the spec."""
        task = {
            "command": ["sh", "-c", _SCRIPT],
            "env": {"GATES": str(self._gates), "VERSION": version},
            "check": {"command": ["test", "-e", "up"], "interval": "200ms", "startPeriod": "5m"},
        }
        entries = [{"name": each} if isinstance(each, str) else each for each in regions]
        usual = {
            "task": task,
            "restart": {"delay": "100ms"},
            "update": {"minHealthy": "0s"},
            "multiregion": {"regions": entries, **multiregion},
        }
        return {
            "apiVersion": "covey/v1",
            "kind": "Service",
            "metadata": {"name": self.name},
            "spec": usual | (spec or {}),
        }

    def file(self, version, **options):
        path = self._gates / f"{version}.json"
        path.write_text(json.dumps(self.manifest(version, **options)))
        return path

    def store(self, version, via="east", **options):
        """Apply it over HTTP, without waiting."""
        self.cluster.regions[via].apply(self.name, **self.manifest(version, **options)["spec"])

    def establish(self, version, **options):
        """Roll it out everywhere, to the end."""
        self.let_pass(version)
        self.store(version, **options)
        self.wait_for("successful", "successful", "successful")

    def start_apply(self, version, via="east", **options):
        """`covey apply` in the background."""
        command = [*COVEY, "apply", "-f", self.file(version, **options), "--region", via]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, env=self.cluster.cli_env, text=True, **pipes)
        self._commands.append(process)
        return process

    def end_commands(self):
        for process in self._commands:
            with process:
                process.kill()

    def rollout(self, verb, *arguments, **options):
        return self.cluster.covey("rollout", verb, self.name, *arguments, **options)

    # What each region itself says of it

    def deployments(self, region):
        return self.cluster.regions[region].get("/v1/deployments", service=self.name)["items"]

    def deployment(self, region):
        """The region's part in the newest rollout that it knows, or None."""
        parts = [each for each in self.deployments(region) if each["spec"].get("rollout")]
        return max(parts, key=_rollout_order, default=None)

    def states(self):
        return tuple(self.state(region) for region in REGIONS)

    def state(self, region):
        deployment = self.deployment(region)
        return deployment and deployment["status"]["state"]

    def wait_for(self, *states):
        """One state for each region in order. With `...`, that region is not asked."""
        wanted = {name: s for name, s in zip(REGIONS, states, strict=True) if s is not ...}
        newest = {}

        def reached():
            newest.update({name: self.deployment(name) for name in wanted})
            found = {name: each and each["status"]["state"] for name, each in newest.items()}
            return found == wanted and len({_rollout_order(each) for each in newest.values()}) == 1

        try:
            eventually(reached, timeout=60)
        except AssertionError:
            raise AssertionError(f"wanted {wanted}, but found {newest}") from None

    def tasks(self, region):
        return self.cluster.regions[region].tasks(self.name)

    def running(self, region):
        return self.cluster.regions[region].running(self.name)

    def stored(self, region):
        """The service, or None."""
        path = f"/v1/namespaces/default/services/{self.name}"
        response = self.cluster.regions[region].http.get(path)
        return None if response.status_code == 404 else response.raise_for_status().json()

    def version(self, region):
        """Of the spec in force."""
        service = self.stored(region)
        return service and service["spec"]["task"]["env"]["VERSION"]

    def versions(self):
        return tuple(self.version(region) for region in REGIONS)

    def wait_on(self, *versions):
        """Until each region is healthy on its version, or with None has no trace of the service."""
        eventually(lambda: self.versions() == versions, timeout=60)
        for region, version in zip(REGIONS, versions, strict=True):
            if version:
                self.cluster.regions[region].wait_healthy(self.name)
            else:
                eventually(lambda region=region: not self.tasks(region))


def ended(command, code):
    """Wait for a command in the background to exit with `code`, and return what it printed."""
    output, _ = command.communicate(timeout=90)
    assert command.returncode == code, output
    return output


def _rollout_order(deployment):
    rollout = deployment["spec"]["rollout"]
    return rollout["counter"], rollout["origin"], rollout["nonce"]


_NUMBERS = itertools.count(1)


@pytest.fixture(scope="package")
def three_regions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("federation") / "dev"
    cluster = Cluster(directory, nodes=1, regions=REGIONS, env={"COVEY_LEASE": "5s"})
    with closing(cluster):
        yield cluster.start()


@pytest.fixture
def federation(request, three_regions):
    """Three joined regions of one node each. Afterwards they are thawed, and have no services."""
    show_logs_on_failure(request, three_regions)
    yield three_regions
    regions = three_regions.regions.values()
    for region in regions:
        region.thaw()
    for region in regions:
        eventually(lambda region=region: all(region.peers().values()))
    for region in regions:
        region.delete_services()


@pytest.fixture
def web(federation, tmp_path):
    service = GatedService(federation, f"web{next(_NUMBERS)}", tmp_path)
    yield service
    service.end_commands()
