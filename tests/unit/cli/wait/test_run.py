"""What a run's state means for the command that waits for it."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from covey.cli.wait.deployment import Deploying, check_deployed
from covey.cli.wait.loop import Failed, Succeeded
from covey.cli.wait.run import check_cancelled, check_run, exit_code
from covey.schemas import JobSpec, Metadata, Run, RunState, Trigger
from covey.schemas.objects.run import RunSpec, RunStatus


def command(*words):
    return " ".join(["covey", *words])


def run(state, trigger=Trigger.MANUAL, **status):
    return Run(
        metadata=Metadata(name="seed-1", namespace="default", uid="u"),
        spec=RunSpec(job="seed", trigger=trigger, due=datetime.now(UTC), template=JobSpec()),
        status=RunStatus(state=RunState(state), **status),
    )


@pytest.mark.parametrize(
    ("state", "code", "expected"),
    [
        ("succeeded", 0, 0),
        ("failed", 7, 7),
        ("failed", 0, 3),
        ("failed", None, 3),
        ("cancelled", 0, 3),
        ("skipped", None, 3),
        ("unknown", None, 3),
    ],
)
def test_only_a_success_exits_0(state, code, expected):
    assert exit_code(run(state, exit_code=code)) == expected


def test_progress_counts_the_slots_and_has_no_limit():
    pending = check_run(command, run("running", total=9, succeeded=3, running=2, failed=1))
    assert pending.text == "3/9 succeeded, 2 running, 1 failed"
    assert (pending.steps, pending.limit) == ((4, 9), math.inf)


def test_an_unknown_run_is_to_be_checked_before_it_is_repeated():
    advice = check_run(command, run("unknown")).advice
    assert advice.index("Check whether") < advice.index("covey retry seed-1")
    assert "retry" not in check_run(command, run("unknown", Trigger.ONE_OFF)).advice


def test_a_cancellation_fails_only_if_tasks_may_still_run():
    assert check_cancelled(command, run("cancelled")) == Succeeded("cancelled")
    assert "before it could be cancelled" in check_cancelled(command, run("succeeded")).text
    assert isinstance(check_cancelled(command, run("unknown")), Failed)


def test_a_hook_may_take_longer_than_the_deployments_deadline(world):
    world.apply(command="unready")
    deployment = world.deployment()
    held = replace(
        deployment,
        spec=replace(deployment.spec, gated=True),
        status=replace(deployment.status, reason="Its hook is running."),
    )
    pending = check_deployed(command, Deploying(held, world.service()))
    assert (pending.text, pending.limit) == ("Its hook is running.", math.inf)
