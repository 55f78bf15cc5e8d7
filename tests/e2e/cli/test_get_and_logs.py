import json
import os
import signal

from covey.bus.crypto.sealing import JoinToken
from tests.support.cli.command import in_background, manifest
from tests.support.waiting import eventually


def rows(text):
    headings, *lines = (line.split() for line in text.splitlines())
    return [dict(zip(headings, line, strict=False)) for line in lines]


def test_tables_and_descriptions_show_where_tasks_run(covey, cluster):
    task = {"ports": {"http": {}}, "resources": {"cpu": 0.25, "memory": "64Mi"}}
    web = manifest(script="exec sleep 600 # \x1b[2J", task=task, labels={"team": "shop"})
    assert covey("apply", "-f", "-", input=f"{web}\n{manifest('other')}").code == 0
    [running] = cluster.running("web")
    name, placement = running["metadata"]["name"], running["placement"]

    [row] = rows(covey("get", "tasks", "-l", "team=shop").out)
    assert (row["NAME"], row["SLOT"], row["STATE"]) == (name, "1", "running")
    assert row["ADDRESS"] == f"127.0.0.1:{placement['ports']['http']}"
    [row] = rows(covey("get", "node", placement["node"]).out)
    assert (row["CPU"].split("/")[0], row["MEMORY"].split("/")[0]) == ("0.25", "64Mi")
    [row] = rows(covey("get", "deployments", "--service", "web").out)
    assert row["STATE"] == "successful"
    assert covey("describe", "deployment", row["NAME"]).code == 0

    timeline = covey("describe", "task", name).out.partition("EVENT\n")[2]
    events = [line.split()[2].rstrip(",") for line in timeline.splitlines()]
    assert events == ["created", "assigned", "started", "ready"]
    for arguments in (["describe", "service", "web"], ["describe", "node", placement["node"]]):
        described = covey(*arguments).out
        assert name in described
        assert "\x1b" not in described
        assert "  limits:" not in described
    assert r"\x1b[2J" in covey("get", "services", "-o", "wide").out


def test_status_json_is_the_api_s_and_a_wrong_token_exits_1(covey, cluster, monkeypatch):
    assert covey("apply", "-f", "-", input=manifest(replicas=0)).code == 0
    assert json.loads(covey("status", "-o", "json").out) == cluster.get("/v1/status")
    monkeypatch.setenv("COVEY_URL", cluster.url)
    monkeypatch.setenv("COVEY_TOKEN", "wrong")
    assert covey("status") == (1, "", "the token is not valid\n")


def test_join_token_prints_only_the_token(covey):
    printed = covey("node", "join-token").out
    assert printed == f"{JoinToken.parse(printed)}\n"


def test_logs_name_the_task_only_when_there_are_several(covey, cluster):
    script = r"seq 20000; printf '\033[31mred\033[0m\tand \033[2J\n'; exec sleep 600"
    assert covey("apply", "-f", "-", input=manifest(script=script, replicas=2)).code == 0
    tasks = sorted(cluster.running("web"), key=lambda task: task["spec"]["slot"])
    names, last = [task["metadata"]["name"] for task in tasks], "\x1b[31mred\x1b[0m\tand \x1b[2J"
    expected = [f"{name} | {last}" for name in names]
    eventually(lambda: covey("logs", "web", "--tail", 1).out.splitlines() == expected)
    assert covey("logs", names[0]).out.splitlines() == [*map(str, range(1, 20001)), last]

    with in_background(cluster, "logs", "web") as piped:
        piped.stdout.readline()
        piped.stdout.close()
        assert (piped.stderr.read(), piped.wait()) == ("", 141)


def test_logs_of_a_crash_loop_are_the_last_run_s(covey, cluster):
    cluster.apply("web", task={"command": "sh -c 'echo why; exit 1'"}, restart={"delay": "1m"})
    eventually(lambda: len(cluster.tasks("web")) == 2)
    assert covey("logs", "web") == (0, "why\n", "")


def test_following_a_service_picks_up_a_replacement_and_ends_with_it(cluster):
    command = ["sh", "-c", "echo $COVEY_TASK; exec sleep 600"]
    cluster.apply("web", task={"command": command}, restart={"delay": "10ms"})
    [first] = cluster.wait_healthy("web")
    with in_background(cluster, "logs", "-f", "web") as following:
        assert following.stdout.readline() == f"{first['metadata']['name']}\n"
        os.kill(first["status"]["pid"], signal.SIGKILL)
        prefix, text = following.stdout.readline().strip().split(" | ")
        assert prefix == text != first["metadata"]["name"]
        cluster.delete("web")
        assert (following.communicate()[0], following.returncode) == ("", 0)


def test_a_name_that_is_neither_a_service_nor_a_task_keeps_the_suggestion(covey):
    assert covey("apply", "-f", "-", "--detach", input=manifest()).code == 0
    missing = covey("logs", "wbe")
    assert missing.code == 1
    assert missing.err.startswith('there is no task "wbe", and there is no service "wbe"')
    assert 'did you mean "web"?' in missing.err
