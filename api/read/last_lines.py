"""The last lines of a task's two streams, read from its node for those who may read its logs."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from covey.api.context import ApiContext
from covey.api.read.node_requests import ask_node
from covey.bus.crypto.keyring import KeyProblem
from covey.bus.errors import Unavailable
from covey.bus.store.side_hash import open_value
from covey.schemas import Node, NodeState, ServiceVersion, Task
from covey.schemas.api.findings import LastLines
from covey.schemas.objects.secrets import ContentRevision
from covey.schemas.protocol import LogLine, LogPage, LogQuery

LINES_SHOWN = 10
_LINES_OF_A_RUN = 40
"""A failed migration often ends in a long traceback, with the cause well above its end."""
_LONGEST_LINE = 1000
_SHORTEST_PIECE = 4
_TIMEOUT_SECONDS = 3
"""The lines only accompany a failure, and must not hold it up."""
_TAILS = (20 * LINES_SHOWN, 500 * LINES_SHOWN)
"""The longer is read when one stream has crowded the other out of the shorter."""


async def last_lines(context: ApiContext, task: Task) -> LastLines:
    """`task` is of the present view, with no `await` since."""
    view, name, status = context.cache.view, task.metadata.name, task.status
    version, node = view.all(ServiceVersion)[task.version_key], view.get(Node, task.node or "")
    template = version.spec.task
    others = filter(None, template.programs)
    sidecar = next((each for each in others if f"{template.title(each)}: " in status.reason), None)
    if not (status.started_at or status.exit_code is not None or sidecar):
        return LastLines()
    where = f"The output of {name} is on {task.node}"
    if node is None:
        return LastLines(output_problem=f"{where}, which has been deleted.")
    if node.status.state is NodeState.DOWN:
        return LastLines(output_problem=f"{where}, which is down.")
    page: LogPage | None = None
    secrets: list[bytes] = []
    problem = f"{where}, which did not answer in time."
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            secrets = await _secrets(context, version)
            for tail in _TAILS:
                page = await _read(context, task, sidecar, tail)
                if len(page.lines) < tail or len({line.stream for line in page.lines}) > 1:
                    break
    except TimeoutError:
        pass
    except Unavailable as error:
        problem = f"The output of {name} cannot be shown: {error}."
    if page is None:
        return LastLines(output_problem=problem)
    count = _LINES_OF_A_RUN if task.spec.attempt else LINES_SHOWN
    return LastLines(
        stdout=excerpt(_text(page, "stdout"), secrets, count),
        stderr=excerpt(_text(page, "stderr"), secrets, count),
        check=excerpt(page.check_output or "", secrets),
        sidecar=sidecar,
        init=sidecar in template.init_steps,
    )


def _text(page: LogPage, stream: str) -> str:
    """A long line comes in pieces, which could cut a secret in two."""
    written = b"".join(line.data for line in page.lines if line.stream == stream)
    return written.decode(errors="replace")


async def _read(context: ApiContext, task: Task, sidecar: str | None, tail: int) -> LogPage:
    node = task.node or ""
    query = LogQuery(uid=task.metadata.uid, tail=tail, sidecar=sidecar)
    lines: list[LogLine] = []
    while True:
        page = await ask_node(context, node, query, f"asking {node} failed")
        assert isinstance(page, LogPage)
        lines += page.lines
        if not page.more:
            return replace(page, lines=tuple(lines))
        query = LogQuery(uid=query.uid, cursor=page.cursor, sidecar=query.sidecar)


async def _secrets(context: ApiContext, version: ServiceVersion) -> list[bytes]:
    revisions = [context.cache.view.get(ContentRevision, uid) for uid in version.contents.values()]
    values: list[bytes] = []
    for revision in revisions:
        if revision and revision.spec.key:
            stored = await context.bus.private(revision.value_id)
            with suppress(KeyProblem):
                values.append(open_value(revision, stored, context.keyring))
    return values


def excerpt(text: str, secrets: Iterable[bytes], count: int = LINES_SHOWN) -> str | None:
    """These lines are printed unasked, often into a CI log, so secrets in them are hidden."""
    pieces = sorted({piece for value in secrets for piece in _pieces(value)}, key=len, reverse=True)
    text = text.replace("\r\n", "\n").rstrip()
    if pieces:
        text = re.sub("|".join(map(re.escape, pieces)), "[secret]", text)
    return "\n".join(map(_cut, text.split("\n")[-count:])) or None


def _pieces(value: bytes) -> set[str]:
    """A task may print one line of a longer value."""
    text = value.decode(errors="replace").replace("\r\n", "\n").strip()
    lines = {line.strip() for line in text.splitlines()}
    return {text, *(line for line in lines if len(line) >= _SHORTEST_PIECE)} - {""}


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
