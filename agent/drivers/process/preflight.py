"""Finds what would keep a process from starting, while its predecessor still runs.

It changes nothing, and passes whatever it cannot tell yet, such as a command in a volume.
"""

import os
import re
import stat
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.base import Launch, Unstartable
from covey.agent.drivers.process.convert import limits_of
from covey.agent.drivers.process.runner.isolation import cgroups, directory, environment, users
from covey.agent.drivers.process.runner.isolation.directory import Link, path_names
from covey.agent.drivers.process.runner.state import READ_ONLY

_INTERPRETER = re.compile(rb"#![ \t]*(/[^ \t\n\0]+)[ \t\n]")
_FIRST_WORD = re.compile(r"\s*(?:exec +)?([\w./+-]+)(?: +[^|;&\n(]*)?(?:&&[^|;&\n]*)*\s*")
"""The first word of a script that fails if it does: one command, or several joined by `&&`."""
_NOT_FOUND = "command not found"


def check_launch(
    launch: Launch, env: Mapping[str, str], enforces: Collection[str], *, best_effort: bool
) -> None:
    program = launch.program
    links = [Link(use.host or "", use.path, not use.host, use.read_only) for use in program.volumes]
    links += (Link("", use.path, True) for use in (*program.secrets, *program.configs) if use.path)
    unenforced = [cgroups.unenforced(name) for name in limits_of(program) if name not in enforces]
    if READ_ONLY not in enforces:
        unenforced += environment.unenforced_mounts(links)
    try:
        environment.require_enforced(unenforced, best_effort=best_effort)
        directory.check_layout(links)
        user = users.find_account(program.user) if program.user else None
        checks = _FileChecks(launch, links, user if user and users.must_switch(user) else None, env)
        checks.check_directory()
        checks.check_command()
        for program in launch.check_programs:
            checks.check_program(program)
    except users.SetupError as error:
        raise Unstartable(str(error)) from None


class _FileChecks:
    """Checks the node's files as the program will find them."""

    def __init__(
        self, launch: Launch, links: list[Link], user: users.Account | None, env: Mapping[str, str]
    ) -> None:
        self._launch, self._links, self._user = launch, links, user
        self._search_path = os.get_exec_path(env)
        self._directory = str(launch.directory.absolute())
        wanted = launch.program.working_dir or ""
        if os.path.isabs(wanted) and not directory.mount_containing(wanted, links):
            self._cwd = wanted
        else:
            self._cwd = os.path.join(self._directory, *path_names(wanted))

    def check_directory(self) -> None:
        cwd, wanted = self._cwd, self._launch.program.working_dir
        if self._in_task(cwd) is not None:
            return
        if not os.path.isdir(cwd):
            raise users.SetupError(f"the working directory {wanted} does not exist on this node")
        if not self._may_execute(cwd):
            raise users.SetupError(f"{self._who} cannot use {wanted}: Permission denied")

    def check_command(self) -> None:
        match self._launch.command:
            case ("/bin/sh", "-c", script) if found := _FIRST_WORD.fullmatch(script):
                try:
                    self.check_program(found[1])
                except users.SetupError:
                    if not _is_shell_word(found[1]):
                        raise
            case (word, *_):
                self.check_program(word)
            case _:
                raise users.SetupError("there is no command to run")

    def check_program(self, word: str) -> None:
        folders = [""] if "/" in word else self._search_path
        first_problem = None
        for folder in folders:
            if (problem := self._problem(os.path.join(self._cwd, folder, word))) is None:
                return
            if problem != _NOT_FOUND:
                first_problem = first_problem or f"cannot run {word}: {problem}"
        raise users.SetupError(first_problem or f"{_NOT_FOUND}: {word}")

    def _problem(self, path: str) -> str | None:
        """Why this file could not be run, if that is certain."""
        if (inner := self._in_task(path)) is not None:
            return self._problem_in_task(inner)
        if not os.path.exists(path):
            return _NOT_FOUND
        if os.path.isdir(path) or not self._may_execute(path):
            return f"permission denied for {self._who}"
        with suppress(OSError), open(path, "rb") as file:
            found = _INTERPRETER.match(file.read(256))
            if found and not os.path.exists(interpreter := os.fsdecode(found[1])):
                if interpreter.endswith("\r"):
                    return (
                        "its first line ends in a carriage return; save it with Unix line endings"
                    )
                if self._in_task(interpreter) is None:
                    return "its interpreter was not found"
        return None

    def _problem_in_task(self, inner: str) -> str | None:
        program, names = self._launch.program, path_names(inner)
        for use in (*program.secrets, *program.configs):
            if use.file and path_names(use.file) == names:
                runnable = (use.mode or 0) & (stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH)
                return None if runnable else "permission denied; give the file a mode such as 0555"
        link = directory.mount_containing(inner, self._links)
        if link and not link.own and ".." not in names:
            path = os.path.join(link.source, *names[len(path_names(link.target)) :])
            return None if os.path.exists(path) else _NOT_FOUND
        # A task's directory starts empty, but its main program may fill it for a sidecar.
        unknown = link or ".." in names or "." in self._launch.uid
        return None if unknown else _NOT_FOUND

    def _in_task(self, path: str) -> str | None:
        """The path from the task's directory, if it leads through that."""
        names, top = path_names(path), path_names(self._directory)
        return "/".join(names[len(top) :]) if names[: len(top)] == top else None

    @property
    def _who(self) -> str:
        return f"user {self._user.name}" if self._user else "the agent's user"

    def _may_execute(self, path: str) -> bool:
        if not (user := self._user):
            return os.access(path, os.X_OK)
        if any(not link.own and Path(path).is_relative_to(link.source) for link in self._links):
            return True  # The runner opens a way through the directories above host paths.
        # Only the kernel knows all that counts, such as ACLs and the directories above.
        test = ("/bin/sh", "-c", 'test -x "$0"', path)
        done = subprocess.run(
            test, user=user.uid, group=user.gid, extra_groups=user.groups, env={}, cwd="/"
        )
        return done.returncode == 0


def _is_shell_word(word: str) -> bool:
    """Whether it is one of the shell's keywords or built-in commands, or an option of `exec`."""
    asked = ("/bin/sh", "-c", 'PATH=/dev/null; command -v -- "$0"', word)
    known = subprocess.run(asked, env={}, cwd="/", capture_output=True).returncode == 0
    return word.startswith("-") or (known and "/" not in word)
