"""examples/member as it is, but for the store's port."""

import os
import signal
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.support.paths import ROOT
from tests.support.waiting import eventually

EXAMPLE = ROOT / "examples" / "member"


class Ensemble:
    def __init__(self, cluster, directory, store):
        self._cluster, self._directory, self._store = cluster, directory, store

    def apply(self):
        self._cluster.covey("apply", "-f", self._directory)

    def members(self):
        return {task["spec"]["slot"]: task for task in self._cluster.running("member")}

    def tokens(self):
        return {int(id): record["token"] for id, record in self._store.get("/").json().items()}

    def write(self, id, token):
        return self._store.put(f"/{id}", params={"token": token, "value": "test"}).status_code

    def assert_taken_over(self, old_tokens):
        """These ids are held by new tasks, whose epochs shut the old ones out."""
        for id, old in old_tokens.items():
            eventually(lambda id=id, old=old: self.tokens()[id] > old, timeout=60)
            assert self.write(id, old) == 409
        self._cluster.wait_healthy("member")
        self.assert_ids_are_slots_and_tokens_are_epochs()

    def assert_ids_are_slots_and_tokens_are_epochs(self):
        members = eventually(lambda: len(found := self.members()) == 3 and found)
        assert sorted(members) == [1, 2, 3]
        assert self.tokens() == {slot: task["spec"]["epoch"] for slot, task in members.items()}
        for slot, task in members.items():
            directory = Path(psutil.Process(task["status"]["pid"]).cwd())
            assert (directory / "myid").read_text() == f"{slot}\n"


@pytest.fixture
def ensemble(cluster, tmp_path, free_port):
    port = free_port()
    for manifest in EXAMPLE.glob("*.yaml"):
        (tmp_path / manifest.name).write_text(manifest.read_text().replace("7790", str(port)))
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as store:
        ensemble = Ensemble(cluster, tmp_path, store)
        ensemble.apply()
        yield ensemble


def test_an_id_outlives_its_members_and_its_token_only_rises(cluster, ensemble):
    ensemble.assert_ids_are_slots_and_tokens_are_epochs()

    before = ensemble.tokens()
    os.kill(ensemble.members()[2]["status"]["pid"], signal.SIGKILL)
    ensemble.assert_taken_over({2: before[2]})

    # With the slots' tasks collected, nothing stored remembers their epochs.
    before = ensemble.tokens()
    cluster.covey("scale", "member", 1)
    cluster.covey("gc")
    eventually(lambda: len(cluster.tasks("member")) == 1)
    cluster.covey("scale", "member", 3)
    ensemble.assert_taken_over({2: before[2], 3: before[3]})
    assert ensemble.tokens()[1] == before[1]

    before = ensemble.tokens()
    cluster.covey("delete", "service", "member")
    cluster.covey("gc")
    eventually(lambda: not cluster.tasks("member"))
    ensemble.apply()
    ensemble.assert_taken_over(before)


def test_a_member_whose_token_is_refused_exits(cluster, ensemble):
    overtaken = ensemble.members()[1]
    newer = overtaken["spec"]["epoch"] + 1
    assert ensemble.write(1, newer) == 200
    ensemble.assert_taken_over({1: newer})
    [failed] = [task for task in cluster.tasks("member") if task["status"]["state"] == "failed"]
    assert failed["metadata"]["uid"] == overtaken["metadata"]["uid"]
    assert (
        "a newer member 1 has taken over"
        in cluster.covey("logs", failed["metadata"]["name"]).stdout
    )
