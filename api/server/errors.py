"""Every way that a request can fail, answered in one shape."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from covey.api.read.feed_cursor import Gone
from covey.api.server.responses import json_response
from covey.bus.crypto.keyring import KeyProblem
from covey.bus.errors import Conflict, Incompatible, StoreFull, Unavailable
from covey.schemas.api.core import ErrorAnswer, Failure
from covey.schemas.errors import NotAllowed, printable, shortened
from covey.schemas.manifest.problems import InvalidManifest, Problem

_CODES = {
    400: "bad-request",
    401: "unauthorized",
    403: "forbidden",
    404: "not-found",
    405: "method-not-allowed",
    409: "conflict",
    410: "gone",
    413: "too-large",
    422: "invalid",
    500: "internal",
    503: "unavailable",
    507: "store-full",
}
_STATUSES: dict[type[Exception], int] = {
    NotAllowed: 409,
    KeyProblem: 409,
    Conflict: 409,
    Gone: 410,
    Unavailable: 503,
    Incompatible: 503,
    StoreFull: 507,
}
_EXPECTED = (HTTPException, RequestValidationError, InvalidManifest, ClientDisconnect, *_STATUSES)


def handle_errors(app: FastAPI) -> None:
    for error in (*_EXPECTED, Exception):
        app.add_exception_handler(error, _handle)


def problems_of(errors: Sequence[Mapping[str, Any]], skip: int = 0) -> list[Problem]:
    """Pydantic's errors in Covey's words, less the first `skip` steps of each location."""
    plainer = {
        "tuple_type": "must be a list",
        "extra_forbidden": "unknown parameter",
        "unexpected_keyword_argument": "unknown field",
    }
    return [
        Problem(
            path=".".join(shortened(str(step)) for step in error["loc"][skip:]),
            message=plainer.get(error["type"]) or error["msg"].removeprefix("Value error, "),
        )
        for error in errors
    ]


async def _handle(_: Request, error: Exception) -> Response:
    return error_response(error)


def error_response(error: Exception) -> Response:
    match error:
        case HTTPException():
            return _failure(error.status_code, printable(error.detail), headers=error.headers)
        case RequestValidationError():
            return _invalid(400, problems_of(error.errors(), skip=1))
        case InvalidManifest():
            return _invalid(422, error.problems)
        case ClientDisconnect():
            return _failure(400, "the request was cut short")
        case _:
            for kind, status in _STATUSES.items():
                if isinstance(error, kind):
                    return _failure(status, str(error))
            return _failure(500, "the API failed; its log has the cause")


def _invalid(status: int, problems: Sequence[Problem]) -> Response:
    return _failure(status, "\n".join(map(str, problems)), problems)


def _failure(
    status: int,
    message: str,
    problems: Sequence[Problem] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    failure = Failure(code=_CODES.get(status, "error"), message=message, problems=tuple(problems))
    response = json_response(ErrorAnswer(error=failure), status)
    response.headers.update(headers or {})
    return response
