"""When a schedule fires, in its own time zone."""

from datetime import datetime

from covey.schemas.manifest.cron import time_zone
from covey.schemas.manifest.models.job import Schedule


def firing_time(at: datetime, schedule: Schedule) -> str:
    return f"{at.astimezone(time_zone(schedule.time_zone)):%a %Y-%m-%d %H:%M %Z}"


def next_firing(schedule: Schedule, now: datetime) -> str:
    at = next(schedule.firings(now), None)
    return f"the next run is at {firing_time(at, schedule)}" if at else "it never fires again"
