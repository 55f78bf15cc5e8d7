"""Passes the API's log and exec queries to agents, and their answers back. No node opens a port."""

import uuid
from collections.abc import Callable

from covey.controllers.dispatcher.session_manager import SessionManager
from covey.schemas.base import from_json, to_json
from covey.schemas.protocol import Answer, LogPage, NodeRequest, RelayedQuery

_MOST_OUTSTANDING = 10_000


class NodeRequests:
    def __init__(self, send: Callable[[str, bytes], None]) -> None:
        self._send = send
        self._askers: dict[tuple[str, str], str] = {}

    def ask(self, sessions: SessionManager, body: bytes, reply_to: str) -> None:
        asked = from_json(RelayedQuery, body)
        session = sessions.session(asked.node)
        if session is None:
            self._send(reply_to, to_json(LogPage(error=f"node {asked.node} is not connected")))
            return
        if len(self._askers) == _MOST_OUTSTANDING:
            del self._askers[next(iter(self._askers))]
        request = NodeRequest(session=session.id, request=uuid.uuid4().hex, query=asked.query)
        self._askers[asked.node, request.request] = reply_to
        sessions.send(asked.node, request)

    def answer(self, node: str, reply: Answer) -> None:
        if reply_to := self._askers.pop((node, reply.request), None):
            self._send(reply_to, to_json(reply.page))
