"""What `covey delete -f` deletes. It needs no value, image or choice."""

from collections.abc import Sequence
from typing import NamedTuple

from covey.cli.inputs.files import read_files
from covey.cli.inputs.flags import NamingFlags
from covey.cli.inputs.native import read_native
from covey.cli.inputs.variables import variables_of
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.objects.kind_info import AnyManifest

_SECTIONS = ("services", "networks", "volumes", "secrets", "configs", "include")
"""The files may have changed since they were applied, and a problem in these changes no name."""


class Named(NamedTuple):
    stack: str | None
    namespace: str
    """The stack's."""
    manifests: Sequence[AnyManifest] = ()


def named_in(sources: Sequence[str], namespace: str | None, flags: NamingFlags) -> Named:
    files, variables = read_files(sources, flags.var_file), variables_of(flags)
    if not files.compose:
        manifests = read_native(files, namespace, variables)
        flags.refuse_those_for_compose()
        return Named(flags.checked_stack(), manifests[0].metadata.namespace, manifests)
    from covey.cli.inputs import compose

    project = compose.load_project(files, flags, variables)
    name, namespace = compose.place(project, flags, namespace)
    # An env file or an override that cannot be read may have named another stack.
    doubts = [p for p in project.problems if not (flags.stack or p.path.startswith(_SECTIONS))]
    if problems := files.problems + (doubts or compose.name_problems(project, flags, files)):
        raise InvalidManifest(problems)
    return Named(name, namespace)
