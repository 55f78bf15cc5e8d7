"""Pieces of the sentences in a pending task's reason."""

from collections.abc import Sequence


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def subject(nodes: Sequence[str], singular: str, plural: str) -> str:
    """One node by name or several by number, with the verb to match."""
    return f"{nodes[0]} {singular}" if len(nodes) == 1 else f"{len(nodes)} nodes {plural}"
