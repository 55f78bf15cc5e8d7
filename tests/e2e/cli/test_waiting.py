"""What a command says while it waits, and when waiting cannot help."""

from tests.support.cli.command import manifest


def test_apply_says_what_blocks_a_replacement_while_the_old_task_runs_on(covey, cluster):
    assert covey("apply", "-f", "-", input=manifest()).code == 0
    huge = manifest(task={"resources": {"memory": "900Ti"}})
    blocked = covey("apply", "-f", "-", "--timeout", "2s", input=huge)
    assert blocked.code == 3
    for text in (blocked.out, blocked.err, covey("why", "web").out):
        assert "It needs 900Ti of memory" in text
    [staged] = [task for task in cluster.tasks("web") if task["spec"]["version"] == 2]
    assert "keeps running until" in covey("describe", "task", staged["metadata"]["name"]).out


def test_apply_says_that_a_new_check_is_failing_and_what_it_printed(covey):
    assert covey("apply", "-f", "-", input=manifest()).code == 0
    check = {"command": ["sh", "-c", "echo no such db; exit 2"], "interval": "1s", "failures": 5}
    check["startPeriod"] = "1s"
    edited = covey("apply", "-f", "-", input=manifest(task={"check": check}))
    assert edited.code == 3
    assert "has yet to take version 2: the new check failed" in edited.out
    assert "no such db" in edited.err.partition("Last lines of the failed check of web-1-")[2]


def test_apply_says_that_a_version_without_tasks_is_untried(covey):
    applied = covey("apply", "-f", "-", input=manifest(replicas=0))
    assert (applied.code, "deployed, but untried" in applied.out) == (0, True)


def test_scale_does_not_wait_for_a_health_that_a_rolled_back_secret_denies(covey, cluster):
    task = {"secrets": [{"name": "picky", "env": "PW"}], "check": {"command": ["test", "-e", "up"]}}
    web = manifest(script='[ "$PW" = good ] && touch up && exec sleep 600', task=task)
    assert covey("secret", "set", "picky", input="good").code == 0
    assert covey("apply", "-f", "-", input=web).code == 0
    assert covey("secret", "set", "picky", input="bad").code == 3

    scaled = covey("scale", "web", 2, "--timeout", "1m")
    assert scaled.code == 3
    assert scaled.err.startswith("web: degraded, 2/2 ready")
    for text in (scaled.err, covey("why", "web").out):
        assert "an earlier value of secret picky" in text
    cluster.delete_services()
    assert covey("delete", "secret", "picky").code == 0
