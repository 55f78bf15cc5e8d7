"""Cron expressions and time zones: which are valid, and when a schedule fires."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from covey.schemas.errors import closest, explained, one_of, quoted

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {"minute": 60, "hour": 24, "day of the month": 31, "month": 12, "day of the week": 7}
"""Each with the number of values that it has."""
_RANGES = {
    "minute": "the minute must be from 0 to 59",
    "hour": "the hour must be from 0 to 23",
    "day-of-month": "the day of the month must be from 1 to 31, and exist in one of the months",
    "month": "the month must be from 1 to 12, or from JAN to DEC",
    "day-of-week": "the day of the week must be from 0 to 7, or from SUN to SAT",
}
_LONGEST = 512


def check_cron(text: str) -> str:
    """With single spaces. A nickname such as `@daily` stays one."""
    words = text.split()
    cron = " ".join(words).lower() if text.lstrip().startswith("@") else " ".join(words)
    if problem := None if cron in _NICKNAMES else _problem(cron, words):
        raise ValueError(f"{quoted(text)} is not a valid schedule; {explained(cron, problem)}")
    return cron


def _problem(cron: str, words: list[str]) -> str | None:
    if len(cron) > _LONGEST:
        return f"use at most {_LONGEST} characters"
    if cron.startswith("@"):
        return f"use {one_of(_NICKNAMES)}, or five fields"
    if re.match(r"(CRON_)?TZ=", cron):
        return "name the zone under timeZone"
    if len(words) != len(_FIELDS):
        found = f"it has {len(words)} field{'' if len(words) == 1 else 's'}"
        return f'{found}, and needs five, as in "30 2 * * *": {", ".join(_FIELDS)}'
    if "?" in words:
        return "write * in place of ?"
    if re.search(r"(?i)[a-z1-7]-(sun|0)\b", words[-1]):
        return "SUN is 0 and a range must rise, so end it with 7, as in FRI-7"
    for word, (name, size) in zip(words, _FIELDS.items(), strict=True):
        for first, last in re.findall(r"([0-9]+)-([0-9]+)", word):
            if int(first) > int(last):
                return f"the range {first}-{last} must rise; write two, with a comma between"
        for step in map(int, re.findall(r"/([0-9]+)", word)):
            if not step:
                return "a step must be at least 1"
            if step > size:
                return f"the {name} starts again after {size}, so /{step} is not every {step}"
    try:
        next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        return _RANGES[str(error).removeprefix("Bad ")]
    except (StopIteration, TypeError, AssertionError):  # The last two for a step on `1#2` or `5L`.
        return "it would never fire"
    return None


def check_time_zone(text: str) -> str:
    """The zone's own spelling."""
    zones = _zone_names()
    if name := zones.get(text.strip().lower().replace(" ", "_")):
        return name
    by_city = {name.rpartition("/")[2]: name for name in zones.values()}
    meant = closest(text, zones.values()) or by_city.get(closest(text.title(), by_city) or "")
    if re.search(r"[+-][0-9]", text):  # Etc/GMT+2 is two hours behind UTC, which few expect.
        meant = None
    advice = f"did you mean {quoted(meant)}?" if meant else "use a name such as Europe/Berlin"
    raise ValueError(f"unknown time zone {quoted(text)}; {explained(text, advice)}")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text().split()}


@cache
def time_zone(name: str) -> ZoneInfo:
    """From tzdata and not the system, so that every machine of a release has the same rules."""
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


def firings(cron: str, zone: str, after: datetime) -> Iterator[datetime]:
    """In UTC, each later than the one before."""
    for local in CronSim(_NICKNAMES.get(cron, cron), after.astimezone(time_zone(zone))):
        # Inside an hour that a clock change repeats, cronsim can go back to the first pass.
        if (at := local.astimezone(UTC)) > after:
            yield (after := at)


def last_firing(cron: str, zone: str, first: datetime, now: datetime) -> datetime:
    """The newest firing up to `now`, given that `first` is one. It looks back in growing steps."""
    span = timedelta(minutes=1)
    while True:
        start, newest = max(first, now - span), None
        for at in firings(cron, zone, start):
            if at > now:
                break
            newest = at
        if newest or start == first:
            return newest or first
        span *= 4
