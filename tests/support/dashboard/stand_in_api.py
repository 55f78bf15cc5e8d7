"""The real dashboard in front of an API whose every answer a test decides."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

from covey.api import dashboard
from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas.api.core import ServedKinds
from covey.schemas.api.events import RESET, after_commit, sequence_of
from covey.schemas.base import to_data
from covey.schemas.objects.kinds import RESOURCES

TOKEN = "stand+in/token"


def refusal(status, message):
    return JSONResponse({"error": {"code": "error", "message": message, "problems": []}}, status)


class StandIn:
    def __init__(self):
        self.url = ""
        self.objects = {
            name: {} for name in ("services", "tasks", "nodes", "deployments", "jobs", "runs")
        }
        self.answers = {}
        """By the path's last step, such as `why` or `pause`: JSON data, or a response."""
        self.leaderless = set()
        self.unreachable = []
        self.alarms = []
        self.requests = []
        self.streams = 0
        """A stream ends when this changes."""
        self._commit = 0
        self._oldest = ""
        self._events = []

    def put(self, *documents, announce=True, truncated=False):
        for document in documents:
            document["metadata"]["revision"] = self._commit + 1
            self._of_kind(document)[document["metadata"]["name"]] = document
            data = {"metadata": document["metadata"]} if truncated else document
            self._record(f"covey.{document['kind'].lower()}.updated", data, announce, truncated)

    def delete(self, document, announce=True):
        del self._of_kind(document)[document["metadata"]["name"]]
        self._record(f"covey.{document['kind'].lower()}.deleted", document, announce)

    def reset(self):
        self._record(RESET, {"reason": "trimmed", "objects": 0}, announce=True)

    def expire_positions(self):
        self._oldest = after_commit(1, self._commit)
        self.streams += 1

    def asked(self, last_step):
        return [url for url in self.requests if url.path.endswith(f"/{last_step}")]

    def _of_kind(self, document):
        return self.objects[f"{document['kind'].lower()}s"]

    def _record(self, type, data, announce, truncated=False):
        if announce:
            sequence = sequence_of(1, self._commit + 1, 0)
            event = {"type": type, "sequence": sequence, "truncated": truncated, "data": data}
            self._events.append(event)
        self._commit += 1

    async def answer(self, request: Request):
        self.requests.append(request.url)
        step = request.url.path.rpartition("/")[2]
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return refusal(401, "the token is wrong")
        if (given := self.answers.get(step)) is not None:
            return JSONResponse(given) if isinstance(given, dict) else given
        if step in self.objects["runs"]:
            return JSONResponse(self.objects["runs"][step])
        if step in self.objects:
            position = after_commit(1, self._commit)
            return JSONResponse({"position": position, "items": [*self.objects[step].values()]})
        if step == "status":
            return JSONResponse(self._status())
        if step == "kinds":
            return JSONResponse(to_data(ServedKinds.of(RESOURCES.values())))
        if step == "why":
            return JSONResponse({"findings": []})
        if step != "events":
            return refusal(404, f"there is no {step}")
        if (after := request.query_params["after"]) < self._oldest:
            return refusal(410, "the position is too old")
        return StreamingResponse(self._stream(after, self.streams), media_type="text/event-stream")

    def _status(self):
        leaders = [{"name": n, "hasLeader": n not in self.leaderless} for n in CONTROLLER_NAMES]
        return {
            "region": "west",
            "controllers": leaders,
            "unreachable": self.unreachable,
            "alarms": self.alarms,
            "items": [*self.objects["services"].values()],
        }

    async def _stream(self, after, stream):
        seen = 0
        while stream == self.streams:
            events = self._events[seen:]
            seen += len(events)
            news = [f"data: {json.dumps(each)}\n\n" for each in events if each["sequence"] > after]
            text = "".join(news) or ": alive\n\n"
            # In two pieces, as a network may deliver it.
            yield text[: len(text) // 2]
            await asyncio.sleep(0.05)
            yield text[len(text) // 2 :]
            await asyncio.sleep(0.05)


@contextmanager
def serving(api):
    app = FastAPI()
    app.include_router(dashboard.router)
    app.add_api_route("/v1/{path:path}", api.answer, methods=["GET", "POST"])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        api.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield api
        finally:
            api.streams += 1
            server.should_exit = True
            thread.join(30)
