"""The store forgets runs, in a failover or a restore, and the nodes' receipts bring them back."""

import itertools

import pytest
import redis

from tests.support.backup.store import restore
from tests.support.cluster.runs import EARLY_STEPS, KINDS, define_jobs, hold_at_early_steps
from tests.support.cluster.workloads import on
from tests.support.servers.replicated import PASSWORD
from tests.support.waiting import eventually


class Failover:
    """The replica stops following, the master dies, and Sentinel promotes the replica."""

    def __init__(self, request):
        self._redises = request.getfixturevalue("new_redises")().start(replicas=1).watch(1)
        with self._redises.client(*self._redises.sentinels) as sentinel:
            sentinel.sentinel_set("covey", "quorum", 1)
        self.cluster = request.getfixturevalue("start_split")(self._redises.url)

    def mark(self):
        first, second = self._redises.servers
        with self._redises.client(first) as master, self._redises.client(second) as replica:
            master.publish("test", "")
            eventually(lambda: master.wait(1, 200))
            replica.config_set("masterauth", f"not-{PASSWORD}")
            master.client_kill_filter(_type="replica")

    def rewind(self):
        first, second = self._redises.servers
        self._redises.servers[first].kill()
        eventually(lambda: self._redises.master() == second, 90)


class Restore:
    def __init__(self, request):
        self._file = request.getfixturevalue("tmp_path") / "covey.backup"
        self.cluster = request.getfixturevalue("start_split")()

    def mark(self):
        self.cluster.covey("backup", self._file)

    def rewind(self):
        with redis.Redis.from_url(self.cluster.info["redis"]) as client:
            client.flushall()
        restored = restore(self.cluster.info["redis"], self._file)
        assert restored.returncode == 0, restored.stderr


@pytest.fixture(params=[Failover, Restore])
def store(request):
    """What happens between its `mark` and its `rewind` is lost."""
    return request.param(request)


def output(work):
    [run] = work.runs()
    shown = work.cluster.covey("logs", run["metadata"]["name"]).stdout
    return [line.split()[-1] for line in shown.splitlines()]


@pytest.mark.timeout(360)
def test_no_run_starts_twice_and_each_ends_as_it_really_did(store, new_work):
    """The store returns to when each run was at an early step, or was yet to be asked for."""
    cluster = store.cluster
    at = {step: [] for step in (*EARLY_STEPS, "later")}
    finished, running = [], []
    for step, kind, group in itertools.product(at, KINDS, (finished, running)):
        name = f"{kind}-{step}-{'finished' if group is finished else 'running'}"
        group.append(work := new_work(cluster, name, kind, placement=on("node-1")))
        at[step].append(work)
    failed = new_work(cluster, "failed", code=7, placement=on("node-1"))
    at["pending"].append(failed)
    # Two run on a node that is then silent. The third has not run, but might have run there.
    anywhere = {"constraints": ["node.labels.open == yes"]}
    silent = new_work(cluster, "silent", placement=anywhere, disconnect={"after": "2s"})
    patient = new_work(cluster, "patient", "hook", placement=anywhere)
    waiting = new_work(cluster, "waiting", placement={"constraints": ["node.labels.late == yes"]})
    at["unplaced"] += [silent, patient, waiting]
    everything = [*finished, *running, failed, silent, patient, waiting]
    define_jobs(cluster, everything)
    # These are running at the mark. By the rewind, one has ended and its task is gone.
    finished.append(collected := new_work(cluster, "collected", placement=on("node-1")).start())
    running.append(throughout := new_work(cluster, "throughout", placement=on("node-1")).start())
    everything += [collected, throughout]
    hold_at_early_steps(cluster, at)
    store.mark()

    cluster.revive()
    cluster.covey("node", "label", "node-2", "open=yes")
    for work in at["later"]:
        work.ask()
    collected.gate.open()
    collected.wait_for("succeeded")
    eventually(lambda: cluster.covey("gc", check=False).returncode == 0)
    eventually(lambda: not collected.tasks())
    for work in (*finished, failed, silent, patient):
        work.gate.open()
    for work in (*finished, silent, patient):
        work.wait_for("succeeded")
    failed.wait_for("failed")
    eventually(lambda: all(work.starts() for work in running), 60)
    cluster.crash("node-2")
    store.rewind()

    labels = ("node", "label", "node-1", "open=yes", "late=yes")
    eventually(lambda: cluster.covey(*labels, check=False).returncode == 0, 90)
    for work in finished:
        work.wait_for("succeeded")
    for work in running:
        work.wait_for("running")
    assert all(work.runs()[0]["spec"]["recovered"] for work in at["later"])
    failed.wait_for("failed")
    assert failed.runs()[0]["status"]["exitCode"] == 7
    silent.wait_for("unknown")
    assert "node-2" in cluster.covey("why", "silent", check=False).stdout
    assert cluster.covey("status", "silent", check=False).returncode == 3
    for work in (patient, waiting):
        eventually(lambda work=work: "node-2" in work.runs()[0]["status"]["reason"])
        assert work.states() == ["pending"]
    assert waiting.starts() == []

    cluster.revive("node-2")
    silent.wait_for("succeeded")
    patient.wait_for("succeeded")
    for work in (*running, waiting):
        work.gate.open()
    for work in (*running, waiting):
        work.wait_for("succeeded")
    for work in everything:
        assert work is collected or output(work) == ["begun", "done"], work
        if work.kind == "hook" and work not in at["later"]:
            cluster.wait_healthy(work.name)
    assert [work for work in everything if len(work.starts()) != 1] == []
    eventually(lambda: cluster.covey("status", "silent", check=False).returncode == 0)
