"""A hook in a rollout across regions: in the first one only, or in each."""

from contextlib import closing

import pytest

from tests.support.cluster.multiregion import REGIONS, ended
from tests.support.cluster.runs import Gate
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("federation")


class Hook:
    """It notes its version and region, waits at its gate, and fails for the version `bad`."""

    def __init__(self, directory):
        self.gate, self._file = Gate(directory / "hook.gate"), directory / "hook.starts"
        self._file.touch()

    def spec(self, regions):
        script = f"echo $VERSION.$COVEY_REGION >> {self._file}; {self.gate.script}; "
        script += '[ $VERSION != bad ] || { echo "no such column"; exit 1; }'
        before = {"command": ["sh", "-c", script], "regions": regions}
        return {"update": {"minHealthy": "0s", "before": before}}

    def starts(self):
        return sorted(self._file.read_text().split())


@pytest.fixture
def hook(tmp_path):
    hook = Hook(tmp_path)
    with closing(hook.gate):
        yield hook


def tasks(web):
    """Every task that the service has had in any region, and how each is."""
    return {
        (region, task["metadata"]["name"]): (task["spec"]["desired"], task["status"]["state"])
        for region in REGIONS
        for task in web.tasks(region)
    }


def test_with_first_the_others_wait_for_the_hook_and_its_failure_touches_none(web, hook):
    web.let_pass("v1"), web.let_pass("bad")
    applying = web.start_apply("v1", via="west", spec=hook.spec("first"))
    eventually(hook.starts, 60)
    web.wait_for("running", "pending", "pending")
    assert tasks(web) == {}
    hook.gate.open()
    ended(applying, code=0)
    web.wait_on("v1", "v1", "v1")
    assert hook.starts() == ["v1.east"]

    before = tasks(web)
    output = ended(web.start_apply("bad", spec=hook.spec("first"), onFailure="fail-local"), code=3)
    assert "no such column" in output
    web.wait_for("failed", "failed", "failed")
    web.wait_on("v1", "v1", "v1")
    assert (tasks(web), hook.starts()) == (before, ["bad.east", "v1.east"])


def test_with_each_every_region_runs_the_hook_before_its_tasks_and_none_for_an_undo(web, hook):
    web.let_pass("v1"), web.let_pass("v2")
    web.store("v1", spec=hook.spec("each"))
    eventually(lambda: len(hook.starts()) == len(REGIONS), 60)
    assert tasks(web) == {}
    hook.gate.open()
    web.wait_for("successful", "successful", "successful")
    web.establish("v2", spec=hook.spec("each"))
    web.rollout("undo")
    web.wait_on("v1", "v1", "v1")
    assert hook.starts() == sorted(f"{v}.{region}" for v in ("v1", "v2") for region in REGIONS)
