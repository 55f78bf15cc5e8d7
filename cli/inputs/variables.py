"""The variables of `--var` and `--var-file`."""

import os
import re
from pathlib import Path

from covey.cli.exits import UsageError
from covey.cli.inputs.files import DATA_SUFFIXES, read_file, unreadable
from covey.cli.inputs.flags import NamingFlags
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import read_mapping
from covey.schemas.manifest.reader.variables import NAME


def variables_of(flags: NamingFlags) -> dict[str, str]:
    """A later file wins over an earlier one, and `--var` over all."""
    given: dict[str, str] = {}
    for number, text in enumerate(flags.var or (), start=1):
        name, equals, value = text.partition("=")
        if not (equals and re.fullmatch(NAME, name)):
            # It is not quoted, since it may hold a password.
            raise UsageError(
                f"--var takes NAME=VALUE, with only letters, digits and _ . - in the name; "
                f"number {number} is not of that form"
            )
        given[name] = value
    variables: dict[str, str] = {}
    problems: list[Problem] = []
    for name in flags.var_file or ():
        try:
            variables |= _read(name, variables)
        except OSError as error:
            problems.append(unreadable(error, name))
        except InvalidManifest as error:
            problems += error.problems
    if problems:
        raise InvalidManifest(problems)
    return variables | given


def _read(name: str, earlier: dict[str, str]) -> dict[str, str]:
    raw = read_file(Path(name))
    if Path(name).suffix.lower() in DATA_SUFFIXES:
        return read_mapping(name, raw)
    from covey.compose.load.env_file import read_env_file

    return read_env_file(name, raw, {**os.environ, **earlier})
