"""The loop that every wait runs: when it ends, its deadline, and outages of the API."""

import math

import pytest

from covey.cli.exits import Exit
from covey.cli.wait.loop import (
    Deadline,
    Failed,
    Pending,
    Succeeded,
    WaitFailed,
    linger,
    poll,
    run_waits,
)
from covey.client import NotFound, Unavailable

EXPIRED = Deadline(0)


def reader(*answers):
    """Returns or raises each answer in turn, and records what it was asked."""

    async def read(last, hold):
        read.calls.append((last, hold))
        answer = answers[len(read.calls) - 1]
        if isinstance(answer, Exception):
            raise answer
        return answer

    read.calls = []
    return read


def until_two(n):
    return Succeeded() if n == 2 else Pending()


@pytest.mark.parametrize("end", [Succeeded("done"), Failed("broken")])
async def test_it_shows_each_pending_state_and_ends_at_the_first_result(end):
    read, shown = reader(1, 2, 3), []

    async def show(state, pending):
        shown.append((state, pending.text))

    ended = await poll(read, lambda n: end if n == 3 else Pending(f"at {n}"), Deadline(), show)
    assert ended == (3, end)
    assert shown == [(1, "at 1"), (2, "at 2")]
    assert read.calls == [(None, 1), (1, 1), (2, 1)]


async def test_an_expired_deadline_still_gets_one_answer():
    assert await poll(reader(1), lambda _: Succeeded(), EXPIRED) == (1, Succeeded())
    assert await poll(reader(1), lambda _: Pending("no"), EXPIRED) == (1, Pending("no"))


async def test_a_limit_is_taken_up_only_when_the_marker_changes():
    def check(state):
        marker, limit = state
        return Pending(marker=marker, limit=limit)

    read = reader(("a", math.inf), ("a", 0), ("b", 0))
    assert (await poll(read, check, Deadline()))[0] == ("b", 0)


async def test_the_users_timeout_wins_over_a_limit():
    def check(n):
        return Succeeded() if n == 2 else Pending(limit=0)

    assert await poll(reader(1, 2), check, Deadline.from_flag("1h")) == (2, Succeeded())


async def test_an_outage_is_reported_once_and_the_wait_goes_on_from_the_last_state(capsys):
    read = reader(1, Unavailable("no API"), Unavailable("no API"), 2)
    assert await poll(read, until_two, Deadline()) == (2, Succeeded())
    assert [last for last, _ in read.calls] == [None, 1, 1, 1]
    assert capsys.readouterr().err == "no API; still waiting\n"


@pytest.mark.parametrize(
    ("error", "deadline"), [(Unavailable("no API"), EXPIRED), (NotFound("gone", 404), Deadline())]
)
async def test_an_error_that_is_not_retried_is_raised(error, deadline):
    with pytest.raises(type(error)):
        await poll(reader(error, 2), until_two, deadline)


async def test_lingering_ends_when_it_is_done_at_its_deadline_or_at_an_outage():
    assert await linger(0, reader(0, 1, 2), bool, Deadline()) == 1
    assert await linger(0, reader(1), bool, EXPIRED) == 0
    with pytest.raises(Unavailable):
        await linger(0, reader(Unavailable("no API"), 1), bool, Deadline())


async def test_one_failed_wait_does_not_stop_the_others(capsys):
    finished = []

    async def fails():
        raise WaitFailed("web: broken")

    async def succeeds():
        finished.append(True)

    assert await run_waits([fails, succeeds]) is Exit.NO
    assert (finished, capsys.readouterr().err) == ([True], "web: broken\n")
    assert await run_waits([succeeds]) is Exit.YES
