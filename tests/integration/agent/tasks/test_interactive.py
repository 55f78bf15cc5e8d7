"""An interactive run's task on a real supervisor: no program is left waiting for a lost client."""

import pytest

from covey.agent.exec import deadlines
from covey.schemas import CoveyError
from covey.schemas.objects.run import Interactive
from covey.schemas.objects.task import TaskState
from tests.support.agent.driver import read_all
from tests.support.agent.node import FOREVER, sh
from tests.support.agent.runs import of_a_run

PIPED, ON_A_TERMINAL = (of_a_run(interactive=Interactive(tty=tty)) for tty in (False, True))
PATIENT = {"stop": {"grace": "10m"}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(deadlines, "ABANDONED_SECONDS", 1)


def console(node, uid):
    return node.supervisor.attach(uid, None, (), None)


async def test_only_a_program_with_no_client_is_hung_up_on(node, program, impatient):
    node.assign("kept", ["cat"], task=program, **PIPED)
    await node.running("kept")
    kept = await console(node, "kept")
    node.assign("left", ["sh"], task=program | PATIENT, **ON_A_TERMINAL)
    assert (await node.finished("left")).state is TaskState.STOPPED
    with pytest.raises(CoveyError, match="none came in time"):
        await console(node, "left")
    await kept.write(b"hi")
    await kept.end_input()
    assert await read_all(kept) == (b"hi", b"", 0)
    assert (await node.finished("kept")).state is TaskState.COMPLETED


async def test_a_restart_of_the_agent_leaves_no_shell_and_no_false_success(
    node, program, impatient
):
    for uid, command, run in [("shell", "sh", ON_A_TERMINAL), ("reader", "cat", PIPED)]:
        node.assign(uid, [command], task=program | PATIENT, **run)
        await node.running(uid)
    await node.restart()
    for uid in ("shell", "reader"):
        assert (await node.finished(uid)).state is TaskState.STOPPED


async def test_a_task_has_either_a_console_or_a_log(node):
    node.assign("plain", sh(FOREVER))
    node.assign("a", sh("echo hi"), **PIPED)
    await node.running("plain")
    await node.finished("a")
    with pytest.raises(CoveyError, match="use `covey exec`"):
        await console(node, "plain")
    assert "goes to its client" in (await node.page("a")).gap
