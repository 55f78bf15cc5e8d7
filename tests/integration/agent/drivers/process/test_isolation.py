import pwd
from datetime import timedelta
from pathlib import Path

from covey.agent.drivers.base import End, Mount
from tests.support.agent.process_driver import needs_root, read_all


def volume(processes, target="/data", **fields):
    source = processes.directory / "volumes" / "v"
    source.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Mount(source=source, target=target, **fields)


@needs_root
async def test_a_user_reaches_what_it_was_given_and_nothing_else_of_the_agents(processes):
    secret, data = processes.directory / "secret", volume(processes)
    secret.write_text("hush\n")
    secret.chmod(0o400)
    (processes.directory / "identity.json").touch()
    mounts_before = Path("/proc/self/mountinfo").read_text().count(str(processes.directory))
    script = f"""set -e; id -u; echo $USER; cat $DIR/run/key; touch $DIR/made $DIR/data/kept
        ls {processes.directory} | xargs; echo reopened > /dev/stdout"""
    mounts = [data, Mount(source=secret, target="/run/key", read_only=True)]
    env, nobody = {"DIR": str(processes.shared)}, pwd.getpwnam("nobody").pw_uid
    lines = await processes.output("a", script, user="nobody", mounts=mounts, env=env)
    assert lines == [str(nobody), "nobody", "hush", "secret tasks volumes", "reopened"]
    assert (
        (data.source / "kept").stat().st_uid == (processes.shared / "made").stat().st_uid == nobody
    )
    assert processes.directory.stat().st_mode & 0o777 == 0o700
    assert Path("/proc/self/mountinfo").read_text().count(str(processes.directory)) == mounts_before


@needs_root
async def test_programs_of_two_users_share_a_directory_and_commands_run_as_theirs(processes):
    await processes.running("a", user="4321:4322", working_dir="work/here", env={"WORD": "bird"})
    assert await processes.output("a.side", "touch side && id -G", user="4323") == ["4323"]
    script = 'touch mine ../../ours && echo $(id -u) $(id -G) $WORD "$HOME" "$(pwd)"'
    attached = await processes.driver.attach("a", ["sh", "-c", script], None)
    expected = f"4321 4322 bird {processes.shared} {processes.shared}/work/here\n"
    assert await read_all(attached) == (expected.encode(), b"", 0)
    await attached.close()
    check = ["sh", "-c", "test $(id -u) = 4321"]
    assert await processes.driver.execute("a", check, timedelta(seconds=60)) is None


@needs_root
async def test_a_host_path_keeps_its_owner_and_a_closed_working_directory_is_named(processes):
    host = volume(processes, own=False, read_only=True)
    seen = await processes.run("a", "true", user="nobody", mounts=[host])
    assert (seen.exit_code, host.source.stat().st_uid) == (0, 0)
    seen = await processes.run("b", "true", user="nobody", mounts=[host], working_dir="/data")
    assert seen.reason == f"user nobody cannot use {processes.shared}/data: Permission denied"


async def test_what_cannot_be_set_up_is_refused_with_the_reason(processes, tmp_path):
    processes.shared.mkdir(parents=True)
    outside = tmp_path / "outside"
    outside.mkdir()
    (processes.shared / "planted").symlink_to(outside)
    cases = {
        'no user "no-such"': {"user": "no-such"},
        'no group "no-such"': {"user": "0:no-such"},
        "inside the task's directory": {"mounts": [volume(processes, "../out")]},
        "planted is a file, a link": {"mounts": [volume(processes, "planted/data")]},
        "has something else there": {"mounts": [volume(processes, "planted")]},
        "cannot make the working directory": {"working_dir": "planted/work"},
    }
    for number, (reason, fields) in enumerate(cases.items()):
        seen = await processes.run(f"t{number}", "true", **fields)
        assert seen.end is End.UNSTARTABLE
        assert reason in seen.reason
    assert not list(outside.iterdir())


async def test_programs_share_a_mount_which_can_be_the_working_directory(processes):
    data = volume(processes)
    await processes.output("a", "echo kept > file", mounts=[data], working_dir="/data")
    assert await processes.output("a.side", "cat data/file", mounts=[data]) == ["kept"]


async def test_the_environment_reaches_no_file(processes):
    env = {"PASSWORD": "correct-horse"}
    await processes.output("a", 'test -n "$PASSWORD"', env=env)
    broken = await processes.run("b", "true", env={"PASSWORD": "correct-horse\0"})
    assert broken.end is End.UNSTARTABLE
    files = [path for path in processes.directory.rglob("*") if path.is_file()]
    assert files and not any(b"correct-horse" in path.read_bytes() for path in files)


@needs_root
async def test_two_programs_have_one_secret_at_one_path_but_not_two(processes):
    def copy(name, text):
        (processes.directory / name).write_text(text)
        (processes.directory / name).chmod(0o400)
        return [Mount(source=processes.directory / name, target="key", read_only=True)]

    await processes.running("a", user="4321", mounts=copy("main", "hush"))
    same = await processes.output("a.same", "cat key", user="4322", mounts=copy("same", "hush"))
    assert same == ["hush"]
    other = await processes.run("a.other", "cat key", mounts=copy("other", "psst"))
    assert "has something else there" in other.reason


@needs_root
async def test_each_program_owns_a_secret_that_they_have_at_one_path(processes):
    def copy(name, mode):
        (processes.directory / name).write_text("hush")
        (processes.directory / name).chmod(mode)
        return [Mount(source=processes.directory / name, target="key", read_only=True)]

    show = "stat -Lc '%u %a' key"
    await processes.running("a", user="4321", mounts=copy("main", 0o400))
    side = await processes.output("a.side", show, user="4322", mounts=copy("side", 0o600))
    assert side == ["4322 600"]
    attached = await processes.driver.attach("a", ["sh", "-c", show], None)
    assert await read_all(attached) == (b"4321 400\n", b"", 0)
    await attached.close()
