import json

from tests.support.cli.command import manifest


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


def test_an_allow_from_entry_that_matches_no_service_is_named(covey):
    assert covey("apply", "-f", "-", input=manifest("old", replicas=0)).code == 0
    task = {"network": {"allowFrom": ["old", "new", "nwe", "default/*", "empty/*"]}}
    text = f"{manifest('db', replicas=0, task=task)}\n{manifest('new', replicas=0)}"
    note = "db: allowFrom lists default/nwe, empty/*, and there is no such service yet"
    for command in ("plan", "apply"):
        lines = covey(command, "-f", "-", input=text).out.splitlines()
        assert [line for line in lines if "no such service" in line] == [note]
