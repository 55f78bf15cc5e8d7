"""Firings, through clock changes, outages and overlaps."""

from datetime import UTC, datetime, timedelta

import pytest

MINUTELY = {"cron": "* * * * *"}
CRASH = {"command": ["crash"]}


def fired(world):
    return [f"{run.spec.due:%d %H:%M}" for run in world.runs()]


def outage(world, controller, duration):
    world.stopped.add(controller)
    world.wait(duration)
    world.resume(controller)


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("0 2 * * *", (3, 10), ["10 07:00"]),  # 03:00, as the gap ends.
        ("0,30 2,3 * * *", (3, 10), ["10 07:00", "10 07:30"]),
        ("30 1 * * *", (11, 3), ["03 05:30"]),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_change_neither_drops_nor_doubles_a_firing(world, cron, day, expected, restarts):
    world.now = datetime(2030, *day, tzinfo=UTC)
    world.apply_job(task=CRASH, schedule={"cron": cron, "timeZone": "America/New_York"})
    for _ in range(48):
        outage(world, "cron", "15m") if restarts else world.wait("15m")
    assert fired(world) == expected


def test_after_a_long_outage_only_the_newest_firing_runs_and_the_schedule_goes_on(world):
    world.apply_job(task=CRASH, schedule=MINUTELY)
    outage(world, "cron", "2000h30s")
    (run,) = world.runs()
    assert world.now - run.spec.due < timedelta(minutes=1)
    assert (run.spec.missed_since.minute, len(world.fleet.started)) == (1, 1)
    world.wait("2m")
    assert len(world.fleet.started) == 3


def test_firings_that_pile_up_behind_the_orchestrator_do_not_all_run(world):
    world.apply_job(schedule=MINUTELY | {"overlap": "allow"})
    outage(world, "job-orchestrator", "5m30s")
    assert world.states() == ["missed"] * 4 + ["running"]


def test_a_firing_that_is_too_late_is_missed(world):
    world.apply_job(schedule={"cron": "@daily"})
    outage(world, "cron", "25h1m")
    assert (world.states(), world.job().healthy, world.fleet.started) == (["missed"], False, [])


def test_creating_editing_and_resuming_never_fire_for_the_past(world):
    world.wait("30s")
    world.apply_job(schedule={"cron": "@hourly"})
    world.wait("20m")
    world.apply_job(schedule={"cron": "10 * * * *"})
    world.pause(True)
    assert world.job().cursor.next is None
    world.wait("2h")
    world.pause(False)
    assert (world.runs(), f"{world.job().cursor.next:%H:%M}") == ([], "03:10")


def test_an_edit_of_the_task_keeps_a_firing_that_is_due(world):
    world.apply_job(schedule={"cron": "@hourly"})
    world.stopped.add("cron")
    world.wait("61m")
    world.apply_job(task={"command": ["fixed"]}, schedule={"cron": "@hourly"})
    world.resume("cron")
    assert world.template(world.working()[0]).command == ("fixed",)


@pytest.mark.parametrize(
    ("overlap", "states"),
    [
        ("skip", ["running", "skipped", "skipped"]),
        ("queue", ["running", "pending", "skipped"]),
        ("replace", ["cancelled", "cancelled", "running"]),
        ("allow", ["running", "running", "running"]),
    ],
)
def test_overlaps_count_manual_runs_and_outlast_a_change_of_leader(world, overlap, states):
    most = world.record(lambda: len(world.working()))
    world.apply_job(schedule=MINUTELY | {"overlap": overlap})
    world.start()
    for controller in ("cron", "job-orchestrator"):
        outage(world, controller, "61s")
    assert (world.states(), max(most)) == (states, 3 if overlap == "allow" else 1)
    assert world.job().healthy


def test_a_queued_run_is_not_missed_however_long_it_waits(world):
    world.apply_job(schedule={"cron": "0 1,2 * * *", "overlap": "queue"})
    world.wait("5h")
    world.finish()
    assert world.states() == ["succeeded", "running"]


def test_an_idle_schedule_writes_nothing(world):
    world.apply_job(schedule={"cron": "@monthly"})
    commits = world.record(lambda: 1)
    outage(world, "cron", "240h")
    world.wait("240h")
    assert commits == []


def test_cancelling_a_queued_run_does_not_hide_the_failure_of_the_one_ahead(world):
    world.apply_job(schedule=MINUTELY | {"overlap": "queue"})
    world.wait("121s")
    world.cancel(world.runs()[1])
    world.finish(code=1)
    assert (world.states(), world.job().healthy) == (["failed", "cancelled"], False)
