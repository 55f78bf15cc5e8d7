"""What a request may carry: names in its path, query parameters and a bounded body."""

import asyncio
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Query, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from covey.api.context import ApiContext
from covey.api.server.errors import problems_of
from covey.schemas.base import adapter
from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import decode_json
from covey.schemas.names import check_generated_name, check_name, check_node_name
from covey.schemas.units import describe_size

T = TypeVar("T")


Name = Annotated[str, AfterValidator(check_name)]
NodeName = Annotated[str, AfterValidator(check_node_name)]
ObjectName = Annotated[str, AfterValidator(check_generated_name)]


class Parameters(BaseModel):
    """The base of every query, so that a misspelt filter is refused and never widens an answer."""

    model_config = ConfigDict(extra="forbid")


async def _no_parameters(_: Annotated[Parameters, Query()]) -> None:
    return None


NO_PARAMETERS = Depends(_no_parameters)


async def _context(request: Request) -> ApiContext:
    return request.app.state.context


Context = Annotated[ApiContext, Depends(_context)]


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FILE_BYTES:
            raise HTTPException(413, f"a request may hold at most {describe_size(MAX_FILE_BYTES)}")
    return bytes(body)


async def read_json(request: Request, *, optional: bool = False) -> object:
    """An `optional` body that is left out reads as `{}`."""
    body = await read_body(request)
    if optional and not body:
        return {}
    return await asyncio.to_thread(decode_json, body)  # A large one takes a while.


async def read_model(request: Request, shape: type[T], *, optional: bool = False) -> T:
    try:
        return adapter(shape).validate_python(await read_json(request, optional=optional))
    except ValidationError as error:
        raise InvalidManifest(problems_of(error.errors()[:100])) from None
