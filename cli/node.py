"""`covey node`."""

from collections.abc import Iterable

from cyclopts import App

from ..schemas.wording import quoted
from .connection import connect
from .exits import UsageError
from .options import Region
from .tables import pairs
from .text import say

node = App(name="node")


@node.command
async def label(name: str, /, *changes: str, region: Region = None) -> None:
    """Set and remove a node's labels.

    Parameters
    ----------
    name
        The node's name.
    changes
        KEY=VALUE sets a label, and KEY- removes it.
    """
    labels = _parse_changes(changes)
    async with connect(region) as client:
        labelled = await client.label_node(name, labels)
    say(f"{name}: {pairs(labelled.metadata.labels) or 'no labels'}")


@node.command
async def join_token(*, region: Region = None) -> None:
    """Print the token that an agent needs to join."""
    async with connect(region) as client:
        say(await client.join_token())


def _parse_changes(changes: Iterable[str]) -> dict[str, str | None]:
    labels: dict[str, str | None] = {}
    for change in changes:
        key, sets, value = change.partition("=")
        if not sets:
            if not key.endswith("-"):
                raise UsageError(f"{quoted(change)} is neither KEY=VALUE nor KEY-")
            key = key[:-1]
        if key in labels:
            raise UsageError(f"the label {quoted(key)} is named twice")
        labels[key] = value if sets else None
    if not labels:
        raise UsageError("name the labels: KEY=VALUE sets one, and KEY- removes one")
    return labels
