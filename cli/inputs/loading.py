"""The way in for `apply` and `plan`: from `-f` and its flags to an `Application`."""

from collections.abc import Sequence
from dataclasses import replace

from covey.cli.exits import UsageError
from covey.cli.inputs.application import Application, StackOptions
from covey.cli.inputs.files import read_files
from covey.cli.inputs.flags import FileFlags
from covey.cli.inputs.native import from_native
from covey.cli.inputs.variables import variables_of
from covey.cli.session import Session


def load_application(
    sources: Sequence[str],
    namespace: str | None,
    flags: FileFlags,
    session: Session,
    *,
    prune: bool,
    push: bool,
) -> Application:
    """Raises InvalidManifest with the problems of all files. `push` is for what is built."""
    files, variables = read_files(sources, flags.var_file), variables_of(flags)
    if files.compose:
        # Manifests alone need not load the converter.
        from covey.cli.inputs.compose_stack import from_compose

        return from_compose(files, namespace, flags, variables, session, prune=prune, push=push)
    application = from_native(files, namespace, variables)
    flags.refuse_those_for_compose()
    if name := flags.checked_stack():
        return replace(application, stack=StackOptions(name=name, prune=prune, keep=(), choices={}))
    if prune:
        raise UsageError("--prune removes what has left a stack; add --stack NAME")
    return application
