"""The variables of `--var` and `--var-file`."""

import os
import re
from pathlib import Path

from covey.cli.exits import UsageError
from covey.cli.inputs.files import DATA_SUFFIXES, read_file, unreadable
from covey.cli.inputs.flags import NamingFlags, pairs
from covey.schemas.errors import quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import read_mapping
from covey.schemas.manifest.reader.variables import NAME


def variables_of(flags: NamingFlags) -> dict[str, str]:
    """A later file wins over an earlier one, and `--var` over all."""
    given = pairs("--var", "NAME=VALUE", flags.var)
    for name in given:
        if not re.fullmatch(NAME, name):
            raise UsageError(f"--var: {quoted(name)} is no name; use letters, digits and _ . -")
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
