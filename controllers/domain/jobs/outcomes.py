"""Which of a run's slots have ended, and how. Numbers are stored as ranges, to stay small."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import groupby

from covey.schemas import Mode, Run, RunState
from covey.schemas.objects.run import SlotOutcomes
from covey.schemas.objects.task import Slot

_STATES = [RunState(each.name) for each in fields(SlotOutcomes)]


def outcomes_of(run: Run) -> dict[Slot, RunState]:
    """A retry begins with the outcomes that it inherits."""
    outcomes: dict[Slot, RunState] = {}
    numbered = run.spec.template.mode is Mode.REPLICATED
    for stored in filter(None, (run.spec.inherited, run.status.slots)):
        for state in _STATES:
            texts: tuple[str, ...] = getattr(stored, state)
            outcomes |= dict.fromkeys(_numbers(texts) if numbered else texts, state)
    return outcomes


def packed(outcomes: Mapping[Slot, RunState]) -> SlotOutcomes:
    by_state: dict[str, list[Slot]] = {state.value: [] for state in _STATES}
    for slot, state in outcomes.items():
        by_state[state].append(slot)
    return SlotOutcomes(**{state: tuple(_texts(slots)) for state, slots in by_state.items()})


def _numbers(ranges: Iterable[str]) -> Iterator[int]:
    for text in ranges:
        first, _, last = text.partition("-")
        yield from range(int(first), int(last or first) + 1)


def _texts(slots: list[Slot]) -> Iterator[str]:
    yield from sorted(slot for slot in slots if isinstance(slot, str))
    numbers = sorted(slot for slot in slots if isinstance(slot, int))
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        yield f"{run[0]}-{run[-1]}" if run[1:] else str(run[0])
