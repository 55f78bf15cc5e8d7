"""Covey's NATS subjects. Regions and nodes have checked names, so none holds a wildcard."""

CONTROL_INBOX = "covey._inbox"
"""The prefix of answers to the control plane. `_INBOX` is left to the feed's subscribers."""


def events(region: str) -> str:
    return f"covey.{region}.events.>"


def event(region: str, kind: str, namespace: str, name: str) -> str:
    return f"covey.{region}.events.{kind}.{namespace or '_'}.{_token(name)}"


def commits(region: str) -> str:
    return f"covey.{region}.commits"


def to_dispatcher(region: str, node: str) -> str:
    return f"covey.{region}.up.{_token(node)}"


def to_node(region: str, node: str) -> str:
    return f"covey.{region}.down.{_token(node)}"


def node_of(subject: str) -> str:
    return subject.rpartition(".")[2].replace("_", ".")


def node_queries(region: str) -> str:
    """Where the API asks the dispatcher for a task's logs, or about a command run in it."""
    return f"covey.{region}.control.logs"


def echo(region: str, listener: str) -> str:
    """Where a dispatcher checks that it can hear the bus."""
    return f"covey.{region}.control.echo.{listener}"


def from_peer(region: str, topic: str, sender: str) -> str:
    """On `region`'s own NATS. It is all that a peer's credentials may publish to."""
    return f"covey.{region}.peers.{topic}.{sender}"


def peer_inbox(region: str) -> str:
    """The prefix of `region`'s answers. It is all that a peer's credentials may subscribe to."""
    return f"covey.{region}.peer-replies"


def _token(name: str) -> str:
    # A dot would add a token, and no name has an underscore.
    return name.replace(".", "_")
