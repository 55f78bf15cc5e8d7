import json
import signal

from tests.support.cli.command import in_background, manifest
from tests.support.waiting import eventually

UNPLACEABLE = {"constraints": ["node.name == nowhere"]}


def stops_slowly(directory):
    """A script that is ready once it would take a moment to stop."""
    script = (
        f"trap 'sleep 0.5; exit' TERM; touch {directory}/$COVEY_TASK; while :; do sleep 0.1; done"
    )
    check = {"command": ["sh", "-c", f"test -e {directory}/$COVEY_TASK"], "interval": "100ms"}
    return {"script": script, "task": {"check": check | {"timeout": "10s"}}}


def test_status_agrees_with_a_successful_apply(covey):
    applied = covey("apply", "-f", "-", input=manifest(replicas=2))
    assert applied.code == 0
    assert applied.out.splitlines()[0] == "web: created, deploying version 1"
    status = covey("status")
    assert status.code == 0
    assert status.out.splitlines()[1].split()[:3] == ["web", "healthy", "2/2"]


def test_what_get_prints_applies_as_unchanged(covey):
    env = {"A": "no", "B": "1.10", "C": "22:22", "D": "null", "E": "", "F": "a\n\x1b[31m\u00e9"}
    text = manifest(task={"env": env, "ports": {"http": {}}}, labels={"on": "0755"})
    assert covey("apply", "-f", "-", input=text).code == 0
    for arguments in (["service", "web", "-o", "yaml"], ["services", "-o", "json"]):
        again = covey("apply", "-f", "-", input=covey("get", *arguments).out)
        assert (again.code, again.out.splitlines()[0]) == (0, "web: unchanged")


def test_a_rolled_back_deployment_exits_3_with_the_stderr(covey, cluster):
    assert covey("apply", "-f", "-", input=manifest()).code == 0
    script = r"printf 'boom \033[2J\n' >&2; exit 7"
    broken = manifest(script=script, update={"minHealthy": "1m"})
    result = covey("apply", "-f", "-", input=f"{broken}\n{manifest('fine')}")
    assert result.code == 3
    assert "web: the deployment of version 2 failed" in result.err
    assert r"boom \x1b[2J" in result.err
    assert "fine: version 1 is deployed" in result.out
    assert cluster.service("web")["rollout"]["version"] == 3


def test_a_timeout_exits_3_and_so_does_status(covey, cluster):
    stuck = manifest(placement=UNPLACEABLE)
    assert covey("apply", "-f", "-", "--detach", input=stuck).code == 0
    reason = eventually(
        lambda: "nowhere" in (r := cluster.service("web")["status"]["reason"]) and r
    )
    result = covey("apply", "-f", "-", "--timeout", "100ms", input=stuck)
    assert result.code == 3
    assert "unchanged, still deploying version 1" in result.out
    assert reason in result.err
    assert covey("scale", "web", 2, "--timeout", "100ms").code == 3
    assert covey("status", "web").code == 3


def test_fewer_replicas_and_delete_wait_for_tasks_to_end(covey, cluster, tmp_path):
    slow = stops_slowly(tmp_path)
    assert covey("apply", "-f", "-", input=manifest(replicas=3, **slow)).code == 0
    assert covey("scale", "web", 2).code == 0
    assert len(cluster.running("web")) == 2
    assert covey("apply", "-f", "-", input=manifest(replicas=1, **slow)).code == 0
    assert len(cluster.running("web")) == 1
    assert covey("delete", "service", "web").code == 0
    assert cluster.running("web") == []
    assert covey("delete", "service", "web").code == 1


def test_a_namespace_flag_places_services_and_refuses_a_contradiction(covey):
    assert covey("apply", "-f", "-", "-n", "shop", "-d", input=manifest(replicas=0)).code == 0
    assert covey("get", "services", "-o", "name").out == ""
    stored = covey("get", "services", "-A", "-o", "json").out
    assert [item["metadata"]["namespace"] for item in json.loads(stored)["items"]] == ["shop"]
    refused = covey("apply", "-f", "-", "-n", "other", input=stored)
    assert refused.code == 1
    assert "web is in shop" in refused.err


def test_a_wait_is_quiet_on_ctrl_c_and_exits_3_when_the_service_goes(cluster, tmp_path):
    (path := tmp_path / "web.json").write_text(manifest(placement=UNPLACEABLE))
    with (
        in_background(cluster, "apply", "-f", path) as interrupted,
        in_background(cluster, "apply", "-f", path) as orphaned,
    ):
        assert "deploying" in interrupted.stdout.readline()
        assert "deploying" in orphaned.stdout.readline()
        interrupted.send_signal(signal.SIGINT)
        assert (interrupted.communicate()[1], interrupted.returncode) == ("", 130)
        cluster.delete("web")
        assert "deleted" in orphaned.communicate()[1]
        assert orphaned.returncode == 3


def test_apply_waits_through_an_api_restart_until_a_label_lets_it_finish(start_cluster, tmp_path):
    cluster = start_cluster(nodes=1)
    path = tmp_path / "web.json"
    path.write_text(manifest(placement={"constraints": ["node.labels.zone == a"]}))
    with in_background(cluster, "apply", "-f", path) as applying:
        assert "deploying" in applying.stdout.readline()
        cluster.kill("api")
        assert "still waiting" in applying.stderr.readline()
        labelling = ("node", "label", "node-1", "zone=a", "absent-")
        eventually(lambda: cluster.covey(*labelling, check=False).returncode == 0, timeout=90)
        assert "is deployed" in applying.communicate()[0]
        assert applying.returncode == 0
