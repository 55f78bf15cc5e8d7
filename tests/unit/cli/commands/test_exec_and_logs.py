from datetime import UTC, datetime, timedelta

import pytest

from covey.cli.commands.logs import parse_since
from covey.cli.exits import UsageError
from covey.cli.output.terminal import choose_mode

NOW = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("stdin", "tty", "terminals", "expected"),
    [
        (None, None, {0, 1, 2}, (True, True)),
        (None, None, {1, 2}, (True, False)),
        (None, None, {0, 2}, (False, False)),
        (None, None, {0, 1}, (True, False)),
        (None, False, {0, 1, 2}, (True, False)),
        (False, None, {0, 1, 2}, (False, False)),
        (None, True, {0, 2}, (True, True)),
    ],
)
def test_stdin_and_a_terminal_follow_what_is_redirected(stdin, tty, terminals, expected):
    assert choose_mode(stdin, tty, terminals) == expected


def test_since_is_a_duration_or_a_time():
    assert parse_since("1h30m", NOW) == NOW - timedelta(minutes=90)
    assert parse_since("2030-01-31T14:00+02:00", NOW) == NOW
    assert parse_since("2030-01-31 09:00", NOW) == datetime(2030, 1, 31, 9).astimezone()


@pytest.mark.parametrize("text", ["", "10", "yesterday", "-5m", "9" * 30 + "h"])
def test_any_other_since_is_explained(text):
    with pytest.raises(UsageError, match="neither a duration"):
        parse_since(text, NOW)
