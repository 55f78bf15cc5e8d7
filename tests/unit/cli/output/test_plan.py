"""How a plan is printed."""

from covey.cli.output.plan import paint, render
from tests.support.controllers.plan import deployed, needing, plan
from tests.support.manifests import manifest, read

(WEB,) = read(manifest())


def test_a_plan_reads_as_a_diff_then_counts_then_trouble():
    world = deployed(replicas=3, task=needing("5Gi"), labels={"team": "shop"})
    found = plan(world, replicas=3, task=needing("4Gi"), update={"canaries": 1})
    assert [line.text for line in render(found, WEB)] == [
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
    lines = [line.text for line in render(plan(deployed(), task={"ports": {"http": {}}}), WEB)]
    assert '  + spec.task.ports.http: {"protocol": "tcp"}  (replaces tasks)' in lines


def test_an_added_list_shows_no_fields_that_are_left_out():
    found = plan(deployed(), task={"volumes": [{"name": "data", "path": "data"}]})
    [line] = [line.text for line in render(found, WEB) if "spec.task.volumes" in line.text]
    assert ('"name": "data"' in line, "null" in line) == (True, False)


def test_values_cannot_act_on_the_terminal():
    found = plan(deployed(), task={"env": {"A\x1b[2J": "\x1b[31m\x9b\u202e\n[bold]"}})
    assert all(paint(line, False).isprintable() for line in render(found, WEB))
    assert all(paint(line, True).count("\x1b") in (0, 2) for line in render(found, WEB))
