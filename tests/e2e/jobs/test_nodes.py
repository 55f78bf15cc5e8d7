"""What becomes of runs and dependents when nodes are drained, die or reboot."""

from contextlib import closing

import pytest

from tests.support.cluster.runs import Gate, manifest
from tests.support.cluster.split import CONTROL_PLANE, NODES
from tests.support.cluster.workloads import QUICK, on, shell
from tests.support.waiting import eventually


def test_a_run_whose_node_dies_is_unknown_and_does_not_start_again(start_split, new_work):
    cluster = start_split()
    work = new_work(cluster, "charge", disconnect={"after": "1s"}).start()
    work.wait_for("running")
    [[_, node, _]] = work.starts()
    cluster.power_off(node)
    work.wait_for("unknown")
    status = cluster.covey("status", "charge", check=False)
    assert (status.returncode, "may or may not have run" in status.stdout) == (3, True)

    cluster.revive()
    eventually(lambda: all(task["status"]["finishedAt"] for task in work.tasks()), 60)
    assert (work.states(), len(work.tasks()), len(work.starts())) == (["unknown"], 1, 1)
    assert cluster.covey("status", check=False).returncode == 3

    work.gate.open()
    cluster.covey("retry", work.runs()[0]["metadata"]["name"])
    assert len(work.starts()) == 2
    eventually(lambda: cluster.covey("status", check=False).returncode == 0)


@pytest.mark.xdist_group("split")
def test_a_task_that_exits_0_at_a_drains_deadline_is_no_success(split, tmp_path):
    script = f"trap 'exit 0' TERM; echo >> {tmp_path}/starts; sleep 600 & wait"
    job = manifest("Job", "export", task=shell(script))
    split.covey("apply", "--detach", "-f", "-", input=job)
    eventually((tmp_path / "starts").exists)
    [task] = split.get("/v1/tasks", job="export")["items"]
    node = task["placement"]["node"]
    try:
        split.covey("node", "drain", node, "--deadline", "500ms")
    finally:
        split.covey("node", "uncordon", node)
    eventually(lambda: split.get("/v1/runs")["items"][0]["status"]["finishedAt"])
    [run], [task] = split.get("/v1/runs")["items"], split.get("/v1/tasks")["items"]
    assert (task["status"]["exitCode"], run["status"]["state"]) == (0, "failed")
    assert "drain" in run["status"]["reason"]
    assert split.covey("status", "export", check=False).returncode == 3
    assert (tmp_path / "starts").read_text() == "\n"


@pytest.mark.xdist_group("split")
def test_gc_makes_no_node_repeat_a_global_job(split, tmp_path):
    def ran_on():
        return sorted((tmp_path / "ran").read_text().split())

    def run():
        [only] = split.get("/v1/runs")["items"]
        return only["status"]

    with closing(Gate(tmp_path / "gate")) as gate:
        script = f"echo $COVEY_NODE >> {tmp_path}/ran; [ $COVEY_NODE = node-1 ] || {gate.script}"
        job = manifest("Job", "sweep", mode="global", task=shell(script))
        split.covey("apply", "--detach", "-f", "-", input=job)
        eventually(lambda: (run()["succeeded"], run()["running"]) == (1, 1))
        eventually(lambda: split.covey("gc", check=False).returncode == 0)
        eventually(lambda: len(split.get("/v1/tasks")["items"]) == 1)
        split.crash("job-orchestrator")  # Its successor has never seen the task.
        split.revive()
    split.covey("apply", "-f", "-", input=job)
    assert (run()["state"], run()["succeeded"], ran_on()) == ("succeeded", 2, list(NODES))


@pytest.mark.parametrize("first", [NODES, ["node-2"]], ids=["together", "dependent-first"])
def test_after_every_machine_reboots_a_dependent_waits_and_inits_again(
    start_split, tmp_path, first
):
    """Until the database's node is heard, the store still says that the database is ready."""
    cluster, story, ready = start_split(), tmp_path / "story", tmp_path / "ready"
    check = {"command": ["test", "-e", str(ready)], "interval": "200ms", "startPeriod": "5m"}
    db = shell(f"echo db >> {story}; exec sleep 600", check=check)
    app = shell(f"echo app >> {story}; exec sleep 600", init=[shell(f"echo init >> {story}")])
    common = {"update": QUICK, "restart": {"delay": "100ms"}}
    text = manifest("Service", "db", task=db, placement=on("node-1"), **common)
    text += "\n" + manifest(
        "Service", "app", task=app, placement=on("node-2"), dependsOn={"db": "ready"}, **common
    )
    ready.touch()
    cluster.covey("apply", "-f", "-", input=text)
    eventually(lambda: story.read_text().split() == ["db", "init", "app"])

    cluster.crash(*CONTROL_PLANE)
    for node in NODES:
        cluster.power_off(node)
    ready.unlink()
    story.write_text("")
    for server in (cluster.redis, cluster.nats):
        server.kill()
        server.start()

    def app_waits():
        return "waits for db" in cluster.covey("why", "app", check=False).stdout

    cluster.revive(*CONTROL_PLANE, *first)
    eventually(app_waits, 60)
    cluster.revive()
    eventually(lambda: "db" in story.read_text() and cluster.running("db"), 60)
    eventually(app_waits)
    assert story.read_text().split() == ["db"]
    ready.touch()
    eventually(lambda: story.read_text().split() == ["db", "init", "app"], 60)
    cluster.wait_healthy("app")
