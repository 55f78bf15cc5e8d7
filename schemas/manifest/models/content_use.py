"""How a program is given a secret or a config, as users write it."""

from typing import Annotated

from covey.schemas.base import model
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


@model
class ContentUse:
    """A secret or a config, given to the task in one of two ways."""

    name: Name
    """The name of the secret or config."""
    env: VariableName | None = None
    """The variable to put it in."""
    file: Annotated[str | None, Rule(values.check_target)] = None
    """The path to put it at."""
    mode: FileMode | None = None
    """The permissions of the file. By default "0400", or "0444" for a config."""

    @cross_check
    def _variable_or_file(self, scope: Scope) -> Violations:
        if bool(self.env) == bool(self.file) and scope.valid(()):
            yield (), "needs exactly one of env: VARIABLE and file: PATH"
        elif self.env and self.mode is not None and scope.valid(()):
            yield "mode", "goes only with file: PATH; a variable has no permissions"
