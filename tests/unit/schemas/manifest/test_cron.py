"""Cron expressions and time zones."""

from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.schemas.manifest.cron import check_cron, check_time_zone, firings, last_firing
from tests.support.manifests import problem

HEAD = "apiVersion: covey/v1\nkind: Job\nmetadata: {name: a}\nspec:\n  task: {command: x}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('cron: "0 30 2 * * *"', "it has 6 fields, and needs five"),
        ('cron: "*/90 * * * *"', "/90 is not every 90"),
        ('cron: "0 24 * * *"', "the hour must be from 0 to 23"),
        ('cron: "0 0 31 2 *"', "exist in one of the months"),
        ('cron: "0 0 */31 2 1#5"', "never fire"),
        ('cron: "0 0 * * SAT-SUN"', "end it with 7"),
        ('cron: "0 22-2 * * *"', "the range 22-2 must rise"),
        ('cron: "0 0 ? * MON"', "write * in place of ?"),
        ('cron: "*/0 * * * *"', "a step must be at least 1"),
        ('cron: "@reboot"', "use @hourly"),
        ('cron: "CRON_TZ=UTC 0 0 * * *"', "under timeZone"),
        ('{cron: "@daily", timeZone: Berlin}', 'did you mean "Europe/Berlin"?'),
        ('{cron: "@daily", timeZone: ../../etc/passwd}', "unknown time zone"),
        ('{cron: "@daily", timeZone: GMT+2}', "use a name such as Europe/Berlin"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_line(line, message):
    found = problem(f"{HEAD}  schedule:\n    {line}\n", "job.yaml")
    assert found.startswith("job.yaml:7: spec.schedule.")
    assert message in found


def test_a_schedule_as_people_type_it():
    assert check_cron(" 30\t2  * *\u00a0mon-fri ") == "30 2 * * mon-fri"
    assert check_cron("@Daily") == "@daily"
    assert check_time_zone("america/new york") == "America/New_York"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("0123*/,-#LW5", min_size=1, max_size=5), min_size=5, max_size=5))
def test_any_fields_are_refused_or_fire(fields):
    for index, field in enumerate(fields):
        text = " ".join(field if at == index else "*" for at in range(5))
        try:
            cron = check_cron(text)
        except ValueError as error:
            assert "is not a valid schedule" in str(error)
        else:
            assert next(firings(cron, "Europe/Berlin", datetime(2030, 1, 1, tzinfo=UTC)))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["30 1 * * *", "15 2 * * *", "*/20 * * * *", "*/30 1,2 * * *", "0 0-3 * * *"]),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Europe/London"]),
    st.sampled_from([(3, 9), (3, 30), (4, 5), (10, 4), (10, 26), (11, 2)]),
    st.integers(0, 2 * 24 * 60),
)
def test_firings_do_not_depend_on_where_the_search_starts(cron, zone, day, minutes):
    start = datetime(2030, *day, tzinfo=UTC)
    every = list(takewhile(lambda at: at < start + timedelta(days=6), firings(cron, zone, start)))
    now = every[0] + timedelta(minutes=minutes)
    assert all(earlier < later for earlier, later in pairwise(every))
    assert list(islice(firings(cron, zone, now), 2)) == [at for at in every if at > now][:2]
    assert last_firing(cron, zone, every[0], now) == max(at for at in every if at <= now)
