"""What a case yields, and how it is printed."""

import statistics
from dataclasses import dataclass
from typing import Literal

from bench.options import Options

COVEY = "Covey"
Unit = Literal["s", "bytes", "cores", "bit/s", "/s"]


class Skipped(Exception):
    """This machine lacks something that the case needs."""


@dataclass(frozen=True)
class Figure:
    """Less is better, except for a rate. Figures of the same row are compared."""

    row: str
    value: float
    unit: Unit = "s"
    who: str = COVEY
    note: str = ""
    unfinished: bool = False
    """It took longer than `--patience`, so the true value is higher."""


class Rows:
    """The titles that Covey's cases share with a peer's."""

    submit = "Submit to process started"
    task_memory = "Memory per running process task (PSS)"
    rolling = "Rolling update of 20 replicas, 5 at a time"
    idle_memory = "Idle memory, control plane and one node (PSS)"
    status = "The status command"

    @staticmethod
    def processes(options: Options) -> str:
        return f"{options.processes:,} real processes all running"

    @staticmethod
    def short_tasks(options: Options) -> tuple[str, str]:
        work = f"{options.short_tasks:,} short tasks, {options.at_a_time:,} at a time"
        return f"{work} (Covey by `parallelism`)", f"{work} (both by the node's memory)"

    @staticmethod
    def tasks(tasks: int, nodes: int, spread: bool = False) -> str:
        how = ", spread over racks" if spread else ""
        return f"{tasks:,} tasks on {nodes:,} simulated nodes{how}, reported running"


def median_of(
    row: str, values: list[float], who: str = COVEY, note: str = "", unit: Unit = "s"
) -> Figure:
    least, most = amount(min(values), unit), amount(max(values), unit)
    spread = f"median of {len(values)}, from {least} to {most}"
    return Figure(row, statistics.median(values), unit, who, spread + (note and f"; {note}"))


def amount(value: float, unit: str = "s") -> str:
    if unit == "bit/s":
        return f"{value / 1e9:.2f} Gbit/s"
    if unit == "/s":
        return f"{value:,.0f} a second"
    if unit == "cores":
        return f"{value:.1%} of a core"
    if unit == "bytes":
        return f"{value / 2**20:,.1f} MiB" if value >= 2**20 else f"{value / 2**10:.0f} KiB"
    return f"{value:.1f} s" if value >= 2 else f"{value * 1000:.{int(value < 0.1)}f} ms"


def describe(figure: Figure) -> str:
    value = "more than " * figure.unfinished + amount(figure.value, figure.unit)
    separator = "; " if figure.note.partition("\n")[0] else ""
    return f"{figure.who}: {value}{separator}{figure.note}"


def compare(ours: Figure, theirs: Figure) -> str:
    if min(ours.value, theirs.value) <= 0:
        return "no ratio: too small to measure at this size"
    rate = ours.unit.endswith("/s")
    ratio = ours.value / theirs.value if rate else theirs.value / ours.value
    if ratio < 1 and theirs.unfinished:
        return f"no ratio: {theirs.who} needs a higher --patience"
    better, worse = ("faster", "slower") if rate or ours.unit == "s" else ("smaller", "larger")
    verdict = f"{ratio:.2f}x {better}" if ratio >= 1 else f"{1 / ratio:.2f}x {worse}"
    return f"{COVEY} is {'more than ' * theirs.unfinished}{verdict} than {theirs.who}"
