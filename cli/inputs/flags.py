"""The flags that say how to read the files of `-f`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from covey.cli.exits import UsageError, checking_flag
from covey.schemas.errors import quoted
from covey.schemas.names import check_name

_COMPOSE = Group("For Compose files")

_Repeated = Annotated[list[str] | None, Parameter(json_list=False)]
Prune = Annotated[
    bool, Parameter(help="Delete the stack's members that have left its files. Volumes are kept.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class NamingFlags:
    """Enough to tell which objects the files name."""

    stack: str | None = None
    """Treat the files as all of this stack. For a Compose file, by default its `name`."""
    var: _Repeated = None
    """NAME=VALUE, for {{.Vars.NAME}} or a Compose file's ${NAME}. May be repeated."""
    var_file: _Repeated = None
    """A file of such variables: NAME=VALUE lines, YAML or JSON. May be repeated."""
    env_file: Annotated[_Repeated, Parameter(group=_COMPOSE)] = None
    """Take variables from this file, and not from .env. May be repeated."""

    def checked_stack(self) -> str | None:
        with checking_flag("--stack"):
            return None if self.stack is None else check_name(self.stack)

    def refuse_those_for_compose(self) -> None:
        if self.env_file:
            raise UsageError("--env-file is for Compose files; manifests take --var-file")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FileFlags(NamingFlags):
    profile: Annotated[_Repeated, Parameter(group=_COMPOSE)] = None
    """Include the services of this profile. May be repeated."""
    bind: Annotated[_Repeated, Parameter(group=_COMPOSE)] = None
    """PATH=copy, volume or host: what a bound directory becomes. The stack remembers it."""
    image: Annotated[_Repeated, Parameter(group=_COMPOSE)] = None
    """SERVICE=REF: the image for a service, such as one that has only `build`."""
    build: Annotated[bool, Parameter(group=_COMPOSE)] = False
    """Build the services that have `build`, on this machine's Docker Engine."""
    registry: Annotated[str | None, Parameter(group=_COMPOSE)] = None
    """With --build, push the images here, so that every node can pull them."""

    def refuse_those_for_compose(self) -> None:
        super().refuse_those_for_compose()
        for name in ("profile", "bind", "image", "build", "registry"):
            if getattr(self, name):
                raise UsageError(f"--{name} is for Compose files, and -f names none")


NO_NAMING, NO_FLAGS = NamingFlags(), FileFlags()


def pairs(flag: str, form: str, given: list[str] | None, *, last: bool = False) -> dict[str, str]:
    """Each `KEY=VALUE`, split at the first `=` or the `last`."""
    found: dict[str, str] = {}
    for text in given or ():
        key, equals, value = text.rpartition("=") if last else text.partition("=")
        if not (key and equals):
            raise UsageError(f"{flag} takes {form}, not {quoted(text)}")
        found[key] = value
    return found
