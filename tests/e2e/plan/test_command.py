import json

from covey.cli.output.plan import paint, render
from tests.support.cli.fixtures import manifest
from tests.support.controllers.plan import deployed, needing, plan


def test_a_plan_reads_as_a_diff_then_counts_then_trouble():
    world = deployed(replicas=3, task=needing("5Gi"), labels={"team": "shop"})
    found = plan(world, replicas=3, task=needing("4Gi"), update={"canaries": 1})
    assert [line.text for line in render(found)] == [
        "web: would be updated, as version 2",
        '  - metadata.labels.team: "shop"',
        '  ~ spec.task.resources.memory: "5Gi" -> "4Gi"  (replaces tasks)',
        "  ~ spec.update.canaries: 0 -> 1  (in place)",
        "  Tasks: 3 to replace.",
        "  1 canary goes first, and the rest wait for `covey rollout promote`.",
        f"  1 task would not fit. {found.unfit[0].reason}",
        "  The rollout would stall at 0 of 3, and be rolled back.",
    ]


def test_an_added_port_shows_no_fields_that_are_left_out():
    lines = [line.text for line in render(plan(deployed(), task={"ports": {"http": {}}}))]
    assert '  + spec.task.ports.http: {"protocol": "tcp"}  (replaces tasks)' in lines


def test_values_cannot_act_on_the_terminal():
    found = plan(deployed(), task={"env": {"A\x1b[2J": "\x1b[31m\x9b\u202e\n[bold]"}})
    assert all(paint(line, False).isprintable() for line in render(found))
    assert all(paint(line, True).count("\x1b") in (0, 2) for line in render(found))


def test_a_plan_stores_nothing_and_its_apply_line_works(cluster):
    def stored():
        deployments = cluster.get("/v1/deployments", service="planned")["items"]
        objects = [cluster.service("planned"), *cluster.tasks("planned"), *deployments]
        return {(obj["metadata"]["uid"], json.dumps(obj["spec"])) for obj in objects}

    cluster.covey("apply", "-f", "-", input=manifest("planned", replicas=2))
    before, text = stored(), manifest("planned", "exec sleep 601", replicas=3)
    planned = cluster.covey("plan", "-f", "-", input=text, check=False)
    assert planned.returncode == 3
    assert "Tasks: 1 to start, 2 to replace." in planned.stdout and "\x1b" not in planned.stdout
    assert stored() == before

    command = planned.stdout.splitlines()[-1].split()
    assert command == ["covey", "apply", "--if-generation", "1", "-f", "-"]
    cluster.covey(*command[1:], input=text)
    again = cluster.covey("plan", "-f", "-", "-o", "json", input=text)
    [item] = json.loads(again.stdout)["items"]
    assert (item["outcome"], item["generation"], item["tasks"]["leave"]) == ("unchanged", 2, 3)


def test_a_plan_that_apply_would_refuse_exits_1(cluster):
    cluster.covey("apply", "-f", "-", input=manifest(replicas=0))
    refused = cluster.covey("plan", "-f", "-", input=manifest(mode="global"), check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "mode cannot be changed" in refused.stderr
