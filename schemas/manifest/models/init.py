"""An init step as users write it: a program that runs to its end before a task's main one."""

from collections.abc import Iterator
from dataclasses import field, fields, replace
from typing import Annotated

from covey.schemas.base import model
from covey.schemas.manifest import values
from covey.schemas.manifest.models.program import OptionalCommand, Program, Resources
from covey.schemas.manifest.rules import (
    Name,
    Path,
    PositiveDuration,
    Rule,
    Scope,
    VariableName,
    Violations,
    cross_check,
)


@model
class InitStep:
    """What is left out is the main program's."""

    name: Name | None = None
    """Names its log and its failures. By default init-1, init-2 and so on."""
    command: OptionalCommand = ()
    """The program and its arguments, as a list or one string. May hold templates."""
    image: Annotated[str | None, Rule(values.check_image)] = None
    """Another image than the main program's, which then brings its own entrypoint."""
    entrypoint: OptionalCommand | None = None
    """What a container's command is passed to. [] clears the image's."""
    env: dict[VariableName, str] = field(default_factory=dict[str, str])
    """Variables to add to the main program's, or to override."""
    user: Annotated[str | None, Rule(values.check_user)] = None
    """A name or a number, with an optional :GROUP."""
    working_dir: Annotated[str | None, Rule(values.check_path)] = None
    """Where it starts."""
    timeout: PositiveDuration | None = None
    """How long it may run. It is then stopped, and the task fails."""

    def program(self, main: Program) -> Program:
        """What runs. It reserves nothing, since the main program's share is idle meanwhile."""
        image = self.image or main.image
        inherited = main.entrypoint if image == main.image else None
        same_entrypoint = image == main.image and self.entrypoint is None
        return replace(
            Program(**{each.name: getattr(main, each.name) for each in fields(Program)}),
            image=image,
            command=self.command,
            entrypoint=inherited if self.entrypoint is None else self.entrypoint,
            env=main.env | self.env,
            secrets=tuple(use for use in main.secrets if use.env not in self.env),
            configs=tuple(use for use in main.configs if use.env not in self.env),
            user=self.user or main.user,
            working_dir=self.working_dir or main.working_dir,
            # One registry's password must not be sent to another.
            pull_secret=main.pull_secret if _registry(image) == _registry(main.image) else None,
            resources=Resources(),
            # A step must end by itself, so it gets no input to wait for.
            tty=None,
            stdin_open=None,
            init_process=main.init_process if same_entrypoint else None,
            check=None,
            readiness=None,
        )

    def templated_texts(self) -> Iterator[tuple[Path, str]]:
        """Each text of its own in which the node fills in templates."""
        own = Program(command=self.command, entrypoint=self.entrypoint, env=self.env)
        return own.templated_texts()

    @cross_check
    def _runnable(self, scope: Scope) -> Violations:
        if not (self.command or self.image or self.entrypoint) and scope.valid(()):
            yield "command", "is required, unless the step has its own image or entrypoint"


def _registry(image: str | None) -> str:
    host, slash, _ = (image or "").partition("/")
    return host if slash and ("." in host or ":" in host or host == "localhost") else "docker.io"
