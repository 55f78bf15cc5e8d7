"""What `covey delete -f` deletes. It needs no value, image or choice."""

from collections.abc import Sequence
from typing import NamedTuple

from covey.cli.inputs.application import by_format, checked_stack_name, read_native
from covey.cli.inputs.files import read_files
from covey.cli.inputs.flags import NamingFlags
from covey.cli.inputs.variables import variables_of
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.objects.kind_info import AnyManifest


class Named(NamedTuple):
    stack: str | None
    namespace: str
    """The stack's."""
    manifests: Sequence[AnyManifest] = ()


def named_in(sources: Sequence[str], namespace: str | None, flags: NamingFlags) -> Named:
    files, variables = read_files(sources), variables_of(flags)
    found, native = by_format(files)
    if not found:
        manifests = read_native(native, namespace, variables, files.problems)
        return Named(checked_stack_name(flags), manifests[0].metadata.namespace, manifests)
    from covey.cli.inputs import compose

    project = compose.load_project(found, flags, variables)
    # Other problems do not matter, since the files may have changed since they were applied.
    unread = [] if flags.stack else [each for each in project.problems if each.path == "name"]
    if problems := files.problems + (unread or compose.name_problems(project, flags, found[0][0])):
        raise InvalidManifest(problems)
    name = compose.stack_name(project, flags) or ""
    return Named(name, namespace or name)
