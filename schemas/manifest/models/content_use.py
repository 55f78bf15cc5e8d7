"""How a program is given a secret or a config, as users write it."""

import re
from stat import S_IROTH
from typing import Annotated

from covey.schemas.base import model
from covey.schemas.errors import explained, quoted
from covey.schemas.manifest import values
from covey.schemas.manifest.rules import (
    Name,
    Rule,
    Scope,
    VariableName,
    Violations,
    cross_check,
)
from covey.schemas.units import FileMode

_Target = Annotated[str | None, Rule(values.check_target)]


def _check_owner(text: str) -> str:
    if not re.fullmatch("[0-9]{1,20}(:[0-9]{1,20})?", text):
        advice = 'use numbers, UID or UID:GID, as in "1000:1000"'
        raise ValueError(f"{quoted(text)} is not an owner; {explained(text, advice)}")
    return values.check_user(":".join(str(int(part)) for part in text.split(":")))


@model
class ContentUse:
    """A secret or a config, given to the task in one of three ways."""

    name: Name
    """The name of the secret or config."""
    env: VariableName | None = None
    """The variable to put it in."""
    file: _Target = None
    """The path to put it at."""
    directory: _Target = None
    """The path to unpack it at, if its value was made from a directory."""
    mode: FileMode | None = None
    """Permissions. By default "0400", "0444" for a config, and "0644" for a directory's files."""
    owner: Annotated[str | None, Rule(_check_owner)] = None
    """The UID or UID:GID that the file or directory belongs to."""

    @property
    def path(self) -> str | None:
        """Where it is mounted, unless it is a variable."""
        return self.file or self.directory

    @property
    def owner_ids(self) -> tuple[int, int] | None:
        """The group is 0 unless `owner` names one."""
        uid, _, gid = (self.owner or "").partition(":")
        return (int(uid), int(gid or 0)) if uid else None

    @cross_check
    def _one_way(self, scope: Scope) -> Violations:
        if not scope.valid(()):
            return
        if sum(map(bool, (self.env, self.file, self.directory))) != 1:
            yield (), "needs exactly one of env: VARIABLE, file: PATH and directory: PATH"
        elif self.env:
            if self.mode is not None:
                yield "mode", "goes only with a file or a directory; a variable has no permissions"
            if self.owner is not None:
                yield "owner", "goes only with a file or a directory; a variable has no owner"
        elif self.directory and self.mode is not None and not (self.owner or self.mode & S_IROTH):
            yield "mode", 'would leave the files to root alone; add owner: "UID", or use "0644"'
