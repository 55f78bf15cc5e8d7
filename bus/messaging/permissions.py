"""NATS's users, and what each may do."""

import json
from collections.abc import Mapping

from covey.bus.messaging import subjects
from covey.schemas.api.events import stream_name

USERS = ("control", "agent", "subscriber", "peer")


def authorization_block(region: str, passwords: Mapping[str, str] | None = None) -> str:
    """For NATS's configuration. Without passwords, NATS reads them from its environment."""
    lines = ["authorization {", "  timeout: 10", "  users: ["]
    for user, allowed in _permissions(region).items():
        # NATS expands only a variable that is not in quotes.
        variable = f"$COVEY_NATS_{user.upper()}_PASSWORD"
        password = json.dumps(passwords[user]) if passwords else variable
        lines += ["    {", f"      user: {user}", f"      password: {password}"]
        lines.append("      permissions: {")
        for verb, names in allowed.items():
            listed = (f"          {json.dumps(name)}" for name in names)
            lines += [f"        {verb}: [", *listed, "        ]"]
        lines += ["      }", "    }"]
    return "\n".join([*lines, "  ]", "}", ""])


def _permissions(region: str) -> dict[str, dict[str, list[str]]]:
    own = [f"covey.{region}.>", f"{subjects.CONTROL_INBOX}.>"]
    return {
        "control": {"publish": [*own, "$JS.API.>"], "subscribe": own},
        "agent": {
            "publish": [subjects.to_dispatcher(region, "*")],
            "subscribe": [subjects.to_node(region, "*")],
        },
        "subscriber": _reading_the_feed(region),
        "peer": {
            "publish": [subjects.from_peer(region, "*", "*")],
            "subscribe": [f"{subjects.peer_inbox(region)}.>"],
        },
    }


def _reading_the_feed(region: str) -> dict[str, list[str]]:
    """And keeping consumers on it, but changing neither it nor its stream."""
    stream = stream_name(region)
    requests = [
        "INFO",
        "STREAM.NAMES",
        *(f"STREAM.{verb}.{stream}" for verb in ("INFO", "MSG.GET")),
        *(f"CONSUMER.{verb}.{stream}" for verb in ("CREATE", "NAMES", "LIST")),
        *(
            f"CONSUMER.{verb}.{stream}.>"
            for verb in ("CREATE", "DURABLE.CREATE", "INFO", "DELETE", "MSG.NEXT")
        ),
    ]
    # From NATS 2.14 these may have a domain and an account before the stream (`js_ack_fc_v2`).
    answers = [f"$JS.{verb}.{scope}{stream}.>" for verb in ("ACK", "FC") for scope in ("", "*.*.")]
    return {
        "publish": [*(f"$JS.API.{request}" for request in requests), *answers],
        "subscribe": [subjects.events(region), "_INBOX.>", "deliver.>"],
    }
