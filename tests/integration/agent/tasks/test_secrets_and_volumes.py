"""Secrets, configs, volumes and permissions, on a real supervisor."""

from covey.schemas.manifest.capabilities import Permission
from covey.schemas.objects.task import Cause, TaskState, VolumeHold
from tests.support.agent.node import FOREVER, UNTIL_GO, sh

VALUE = b"correct-horse"
SECRETS = {"secret/key": VALUE, "config/motd": b"hello"}
USES = {
    "secrets": [{"name": "key", "env": "KEY"}, {"name": "key", "file": "/run/key"}],
    "configs": [{"name": "motd", "file": "motd"}],
}


def holders(node):
    files = (path for path in node.directory.rglob("*") if path.is_file() and not path.is_symlink())
    return {p.relative_to(node.directory).parts[0] for p in files if VALUE in p.read_bytes()}


async def test_values_reach_the_task_and_are_gone_with_it(node):
    script = f'[ "$KEY" = "$(cat run/key)" ] && echo $(cat motd) ${{#KEY}} > got; {UNTIL_GO}'
    task = USES | {"sidecars": {"also": {"command": sh(FOREVER), **USES}}}
    node.assign("a", sh(script), task=task)
    assert node.report("a").reason.startswith("waiting for")
    node.assign("a", sh(script), task=task, secrets=SECRETS)
    assert await node.written("a", "got") == ["hello", str(len(VALUE))]
    await node.ready("a")
    await node.stop()
    assert holders(node) == {"private"}
    await node.start()
    node.file("a", "go").touch()
    assert (await node.finished("a")).state is TaskState.COMPLETED
    assert holders(node) == set()


async def test_a_printed_secret_is_in_no_report(node):
    task = USES | {"check": {"command": sh("echo bad $KEY; false"), "interval": "100ms"}}
    script = f"echo using $KEY. >&2; {UNTIL_GO}; false"
    node.assign("a", sh(script), task=task, secrets=SECRETS)
    await node.reaches("a", lambda now: now.reason.endswith("exited with code 1"))
    node.file("a", "go").touch()
    await node.finished("a")
    assert await node.log("a") == [f"using {VALUE.decode()}."]
    assert VALUE.decode() not in repr(node.history)
    assert "records" not in holders(node)


async def test_what_cannot_be_given_fails_the_task_before_it_starts(node):
    for value, flaw in ((b"a\0b", "NUL"), (b"\xff", "UTF-8"), (b"x" * 200_000, "128 KiB")):
        uid = f"t{len(value)}"
        node.assign(uid, sh(FOREVER), task=USES, secrets=SECRETS | {"secret/key": value})
        end = node.report(uid)
        assert (end.state, end.pid) == (TaskState.FAILED, None)
        assert flaw in end.reason
        assert "give it as a file" in end.reason
    node.assign("host", sh(FOREVER), task={"volumes": [{"host": "/no/such", "path": "x"}]})
    assert '"/no/such" does not exist' in node.report("host").reason
    assert not list(node.directory.glob("private/*"))


async def test_a_volume_outlasts_its_task_and_is_never_silently_empty(node):
    def run(uid, hold):
        task = {"volumes": [{"name": "my-data", "path": "/data"}]}
        script = f"echo {uid} >> $COVEY_VOLUME_MY_DATA/seen"
        node.assign(uid, sh(script), task=task, volumes={"my-data": hold})
        return node.finished(uid)

    await run("a", VolumeHold(uid="v1"))
    node.supervisor.retain(set())
    await node.restart()
    await run("b", VolumeHold(uid="v1", used=True))
    assert (node.directory / "volumes/v1/seen").read_text() == "a\nb\n"
    end = await run("c", VolumeHold(uid="v2", used=True))
    assert (end.state, end.cause) == (TaskState.FAILED, Cause.VOLUME)
    assert "volumes/v2" in end.reason


async def test_a_node_refuses_what_it_does_not_allow(idle_node):
    node = idle_node
    node.options = {"allows": frozenset({Permission.HOST_NETWORK}), "docker_socket": "off"}
    await node.start()
    node.assign("a", sh(FOREVER))
    node.assign("b", [], task={"image": "x", "privileged": True})
    node.assign("c", [], task={"image": "x"})
    await node.stop()
    ends = [node.report(uid) for uid in "abc"]
    assert [end.cause for end in ends] == [Cause.PERMISSION, Cause.PERMISSION, Cause.DRIVER]
    assert ends[0].reason.endswith("--allow process:default")
    assert ends[1].reason.endswith("--allow privileged:default")
