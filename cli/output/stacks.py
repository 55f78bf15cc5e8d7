"""What commands say of a stack and its members."""

from collections.abc import Iterable, Iterator

from covey.cli.kinds import object_label
from covey.cli.output.text import Row, left_the_files, warn
from covey.schemas import Stack
from covey.schemas.api.stacks import StackChanges
from covey.schemas.manifest.problems import Problem
from covey.schemas.objects.stack import Member


def warn_of_notices(notices: Iterable[Problem]) -> None:
    for notice in notices:
        warn(f"Note: {notice}")


def member_label(namespace: str | None, member: Member) -> str:
    return object_label(member.kind, namespace, member.name)


def stack_notes(changes: StackChanges, *, planned: bool) -> Iterator[str]:
    """All but the pruned members, of which a plan and an apply each have more to say."""
    name, namespace = changes.name, changes.namespace
    for each in changes.adopted:
        origin = f", from stack {each.stack}" if each.stack else ""
        verb = "would join" if planned else "has joined"
        yield f"{member_label(namespace, each.member)}: {verb} stack {name}{origin}"
    for member in changes.released:
        verb = "would leave" if planned else "has left"
        yield f"{member_label(namespace, member)}: {verb} stack {name}, but stays, as it is in use"
    if changes.left:
        yield left_the_files(name, namespace, [each.spoken for each in changes.left])


def stack_row(stack: Stack) -> tuple[Row, Row, Row]:
    kinds = [each.kind for each in stack.spec.members]
    counts: Row = {f"{k.upper()}S": kinds.count(k) for k in ("Service", "Job", "Secret", "Config")}
    left = ",".join(each.name for each in stack.spec.left)
    return counts, {"CHANGED-BY": stack.metadata.changed_by}, {"TO-PRUNE": left}
