"""What each container option does on a real Engine, from the manifest's text."""

import asyncio
import os
import socket
from dataclasses import replace

import pytest

from covey.agent.drivers.base import End, Mount, Unstartable
from covey.common.background import cancel
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.driver import IDLE, LONG, NOW
from tests.support.agent.logs import read_page
from tests.support.docker.containers import containers_of
from tests.support.docker.engine import built_image, engine_client, with_health_check
from tests.support.manifests import HEAD, read
from tests.support.waiting import until


def launch(rig, uid, options, script="exec sleep 600", **fields):
    """`options` are fields of a task, as a user writes them."""
    [service] = read(f'{HEAD}spec: {{task: {{image: "{rig.image}", {options}}}}}')
    task = service.spec.task
    usual = {"network": task.network_mode, "sysctls": task.sysctls or {}, "stop": task.stop}
    return replace(rig.launch(uid, script, **usual | fields), program=task)


async def output(rig, uid, options, script, **fields):
    rig.driver.start(launch(rig, uid, options, script, **fields))
    seen = await rig.gone(uid)
    assert seen.exit_code == 0, (seen, await rig.lines(uid))
    return await rig.lines(uid)


async def up(rig, uid, options, script, **fields):
    rig.driver.start(launch(rig, uid, options, script, **fields))
    await rig.logged(uid, "up")


def inspected(rig, uid):
    [found] = [each for each in containers_of(rig) if each["Labels"].get("covey.uid") == uid]
    with engine_client(rig.socket) as engine:
        return engine.get(f"/containers/{found['Id']}/json").json()


async def test_mounts_limits_devices_and_groups(rig, tmp_path):
    options = """
        readOnly: true, tmpfs: [/tmp, "/run:size=64k,mode=1770,uid=1234,exec"], shmSize: 128k,
        ulimits: {nofile: {soft: 100, hard: 200}, core: -1}, groupAdd: [app, 77],
        sysctls: {net.core.somaxconn: 77, kernel.msgmax: 4444}, securityOpt: no-new-privileges,
        devices: ["/dev/zero:/dev/nothing:r"], labels: {team: shop}"""
    expected = {
        "touch /tmp/a && stat -f -c %T /tmp": "tmpfs",
        "stat -c '%a %u' /run": "1770 1234",
        "cp /bin/busybox /run/big 2>/dev/null || wc -c < /run/big": "65536",
        "cat /run/secrets/key": "sesame",
        "echo $(( $(stat -f -c '%b * %S' /dev/shm) ))": "131072",
        "echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -c)": "100 200 unlimited",
        "id -G": "0 77 2345",
        "echo $(cat /proc/sys/net/core/somaxconn /proc/sys/kernel/msgmax)": "77 4444",
        "grep NoNewPrivs /proc/self/status": "NoNewPrivs:\t1",
        "head -c 3 /dev/nothing | wc -c": "3",
    }
    (key := tmp_path / "key").write_text("sesame\n")
    mounts = (Mount(source=key, target="/run/secrets/key"),)
    lines = await output(rig, "a", options, "; ".join(expected), mounts=mounts)
    assert dict(zip(expected, lines, strict=True)) == expected
    assert inspected(rig, "a")["Config"]["Labels"]["team"] == "shop"


async def test_a_limit_on_processes_and_security_options(rig):
    forks = "(for n in 1 2 3 4 5 6 7 8 9; do sleep 9 & done) 2>&1 | head -1"
    no_mkdir = '{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], '
    no_mkdir += '"action": "SCMP_ACT_ERRNO"}]}'
    masks = "grep -c ' /proc/sys ' /proc/mounts; grep Seccomp: /proc/self/status"
    limited, own, usual, loose = await asyncio.gather(
        output(rig, "a", "pidsLimit: 6", forks),
        output(rig, "b", f"securityOpt: ['seccomp={no_mkdir}']", "! mkdir /tmp/a"),
        output(rig, "c", "", masks),
        output(rig, "d", "securityOpt: [systempaths=unconfined, 'seccomp:unconfined']", masks),
    )
    assert "can't fork" in limited[0]
    assert "Operation not permitted" in own[0]
    assert (usual, loose) == (["1", "Seccomp:\t2"], ["0", "Seccomp:\t0"])


async def test_a_sidecar_shares_the_network_s_sysctls_and_has_its_own_of_the_others(rig):
    options = "sysctls: {net.core.somaxconn: 77, kernel.msgmax: 4444}"
    await up(rig, "a", options, "echo up; exec sleep 600")
    script = "cat /proc/sys/net/core/somaxconn /proc/sys/kernel/msgmax"
    assert await output(rig, "a.side", options, script, beside="a") == ["77", "4444"]


async def test_the_agent_s_labels_win_over_those_of_a_spec_that_was_never_checked(rig):
    labels = {"covey.agent": "another", "covey.uid": "b", "covey.task": "c"}
    await rig.output("a", "true", program={"labels": labels}, labels={"covey.task": "web"})
    assert inspected(rig, "a")["Config"]["Labels"]["covey.task"] == "web"


async def test_the_image_s_health_check_and_volume_give_way(rig):
    with built_image(rig.socket, "VOLUME /cache") as base, engine_client(rig.socket) as engine:
        image = with_health_check(engine, base, "HEALTHCHECK --interval=100ms CMD false")
        try:
            options = "imageHealthcheck: false, tmpfs: /cache"
            started = launch(rig, "a", options)
            rig.driver.start(replace(started, program=replace(started.program, image=image)))
            seen, found = await rig.seen("a", lambda seen: seen.pid), inspected(rig, "a")
            assert (seen.healthy, seen.warning) == (None, "")
            assert "Health" not in found["State"]
            assert [each for each in found["Mounts"] if each["Type"] == "volume"] == []
        finally:
            for found in containers_of(rig):
                engine.delete(f"/containers/{found['Id']}", params={"force": 1, "v": 1})
            engine.delete(f"/images/{image}", params={"force": 1})


def serving(rig, signal):
    """A shell that runs a program, and would then go on. The program has the trap."""
    rig.shared.mkdir(parents=True, exist_ok=True)
    (rig.shared / f"serve{signal}").write_text(
        f"trap 'echo got it; exit 7' {signal}; echo up; {IDLE}"
    )
    return ("/bin/sh", "-c", f"sh $SHARED/serve{signal}; echo too late")


async def stopped(rig, uid):
    rig.driver.stop(uid, NOW)
    return (await rig.gone(uid)).exit_code, await rig.lines(uid)


async def test_without_the_init_the_program_is_pid_1_and_a_shell_still_passes_the_signal_on(rig):
    assert await output(rig, "a", "initProcess: false", "echo $$") == ["1"]
    await up(rig, "b", "initProcess: false, stop: {grace: 10m}", "", command=serving(rig, 15))
    assert await stopped(rig, "b") == (7, ["up", "got it"])


@pytest.mark.parametrize(("name", "number"), [("SIGRTMIN+3", 37), ("pwr", 30)])
async def test_rarer_stop_signals(rig, name, number):
    options, command = f"stop: {{signal: {name}, grace: 10m}}", serving(rig, number)
    await asyncio.gather(
        up(rig, "shell", options, "", command=command),
        up(rig, "plain", options, "", command=("sh", f"/covey/task/serve{number}")),
    )
    assert [await stopped(rig, uid) for uid in ("shell", "plain")] == [(7, ["up", "got it"])] * 2


async def keep_leased(rig, uid):
    while True:
        rig.lease(uid, 2)
        await asyncio.sleep(0.1)


async def test_among_the_node_s_processes_only_the_task_s_own_are_stopped(rig):
    command = serving(rig, 15)
    await up(rig, "twin", "pid: host", "", command=command)
    await up(rig, "a", "pid: host", "", command=command, stop=Stop(grace=LONG))
    renewing = asyncio.create_task(keep_leased(rig, "fenced"))
    await until(lambda: rig.driver.has_lease("fenced"))
    await up(rig, "fenced", "pid: host", "", command=command, leased=True, stop=Stop(grace=LONG))
    assert await rig.driver.execute("a", ["test", "-d", f"/proc/{os.getpid()}"], LONG) is None

    assert await stopped(rig, "a") == (7, ["up", "got it"])
    await cancel(renewing)
    assert (await rig.gone("fenced")).end is End.FENCED
    assert await rig.lines("fenced") == ["up", "got it"]
    assert (rig.driver.observe("twin").end, await rig.lines("twin")) == (None, ["up"])
    assert await stopped(rig, "twin") == (7, ["up", "got it"])


@pytest.mark.parametrize("driver", ["json-file", "local"])
async def test_a_terminal_s_log_reads_as_it_was_written(rig, driver):
    stamped = "at 2026-01-01T00:00:00.000000000Z it began"
    script = f"tty; echo {stamped} >&2; head -c 40000 /dev/zero | tr '\\0' x; echo; echo end"
    await output(rig, "a", f"tty: true, logging: {{driver: {driver}}}", script)
    written = b"".join(line.data for line in (await rig.page("a")).lines)
    assert written.decode() == f"/dev/pts/0\n{stamped}\n{'x' * 40000}\nend\n"
    assert await rig.lines("a", tail=1) == ["end"]


async def test_open_input_keeps_a_shell_waiting_and_its_log_can_be_followed(rig):
    script = 'echo up; until [ -e "$SHARED/go" ]; do sleep 0.05; done; echo on; cat; echo closed'
    await up(rig, "a", "tty: true, stdinOpen: true", script)
    cursor = (await rig.page("a")).cursor
    rig.cue("go")
    await rig.logged("a", "on")
    assert await rig.lines("a", cursor=cursor) == ["on"]
    waits = "timeout 0.3 cat; echo $?"
    assert await output(rig, "b", "", waits) == ["0"]
    assert "143" in await output(rig, "c", "stdinOpen: true", waits)


async def test_a_missing_program_is_named_on_a_terminal_too(rig):
    rig.driver.start(launch(rig, "a", "tty: true", command=("serv",)))
    assert (await rig.gone("a")).reason == "cannot run serv: No such file or directory"


async def test_a_log_s_size_is_the_user_s_and_a_loss_is_reported(rig):
    options = "logging: {options: {max-size: 20k, max-file: 1}}"
    await asyncio.gather(
        output(rig, "few", options, "seq 3"), output(rig, "many", options, "seq 999")
    )
    few, many = await rig.page("few"), await rig.page("many")
    assert (few.gap, len(few.lines)) == (None, 3)
    assert "may be missing" in many.gap
    assert many.lines[-1].text == "999"
    assert len(many.lines) < 400


async def test_another_driver_gets_the_log_and_the_node_keeps_a_copy(rig):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        address = f"udp://127.0.0.1:{server.getsockname()[1]}"
        options = f"logging: {{driver: syslog, options: {{syslog-address: '{address}'}}}}"
        assert await output(rig, "a", options, "echo hello") == ["hello"]
        assert server.recv(1000).endswith(b"hello\n")
    assert (await rig.page("a")).gap is None

    rig.driver.start(launch(rig, "b", "logging: {driver: none}", "echo hello; exit 3"))
    assert (await rig.gone("b")).exit_code == 3
    assert "its logging driver keeps none" in (await read_page(rig.driver, "b")).error


async def test_the_preflight_finds_what_the_engine_refuses_only_at_a_start(rig, free_port):
    closed = f"{{syslog-address: 'tcp://127.0.0.1:{free_port()}'}}"
    mistakes = {
        "devices: /dev/no-such": '"/dev/no-such": no such file',
        "logging: {driver: sislog}": "sislog",
        f"logging: {{driver: syslog, options: {closed}}}": "connection refused",
        "groupAdd: staff": "(?i)^unable to .*group staff",
        "sysctls: {net.core.no_such: 1}": "^a container cannot set the sysctl net.core.no_such",
        "sysctls: {net.core.somaxconn: many}": "^the kernel refuses the value of the sysctl net",
        "ulimits: {nofile: 9999999999}": "rlimit",
    }

    async def preflight(options):
        return await rig.driver.preflight(launch(rig, "a", options), lambda _: None)

    for options, words in mistakes.items():
        with pytest.raises(Unstartable, match=words):
            await preflight(options)
    assert await preflight("devices: /dev/zero, groupAdd: app, sysctls: {net.core.somaxconn: 9}")
    assert containers_of(rig) == []
