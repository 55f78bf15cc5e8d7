"""All that one command applies, plans or deletes, from files of either format."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from covey.cli.exits import UsageError
from covey.cli.inputs.files import Files, read_files
from covey.cli.inputs.flags import FileFlags, NamingFlags
from covey.cli.inputs.values import with_values
from covey.cli.inputs.variables import variables_of
from covey.client import Invalid
from covey.compose.load.detection import is_compose
from covey.schemas import CoveyError, Manifest
from covey.schemas.errors import quoted, some_of, suggest
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import ReadManifests, read_manifests
from covey.schemas.names import check_name
from covey.schemas.objects.kind_info import AnyManifest

_Named = list[tuple[str, bytes]]


@dataclass(frozen=True)
class Application:
    manifests: Sequence[AnyManifest]
    """With the values of secrets and configs."""
    locate: Callable[[Problem], Problem]
    stack: str | None = None
    keep: Sequence[str] = ()
    choices: Mapping[str, str] = field(default_factory=dict[str, str])
    notices: Sequence[Problem] = ()

    @contextmanager
    def locating_problems(self) -> Generator[None]:
        """Give the file and line to each problem that the API finds in the manifests."""
        try:
            yield
        except Invalid as error:
            if not error.problems:
                raise
            raise InvalidManifest(map(self.locate, error.problems)) from None

    def regions_to_skip(self, names: list[str] | None) -> list[str]:
        """What `--skip-region` named. A misspelt one must not pass for skipped."""
        rules = (each.spec.multiregion for each in self.manifests if isinstance(each, Manifest))
        listed = list(dict.fromkeys(r.name for each in filter(None, rules) for r in each.regions))
        for name in names or ():
            if not listed:
                raise CoveyError("--skip-region is for manifests with spec.multiregion")
            if name not in listed:
                advice = suggest(name, listed)
                raise CoveyError(f"no manifest lists a region {quoted(name)}; {advice}")
        return names or []


def load_application(
    sources: Sequence[str],
    namespace: str | None,
    flags: FileFlags,
    region: str | None,
    *,
    prune: bool,
    push: bool,
) -> Application:
    """Raises InvalidManifest with the problems of all files. `push` is for what is built."""
    files, variables = read_files(sources), variables_of(flags)
    compose, native = by_format(files)
    if compose:
        return _from_compose(
            compose,
            native,
            files.problems,
            namespace,
            flags,
            variables,
            region,
            prune=prune,
            push=push,
        )
    manifests = read_native(native, namespace, variables, files.problems)
    flags.refuse_those_for_compose()
    if prune and not flags.stack:
        raise UsageError("--prune removes what has left a stack; add --stack NAME")
    return replace(_from_native(manifests, variables), stack=checked_stack_name(flags))


def checked_stack_name(flags: NamingFlags) -> str | None:
    try:
        return None if flags.stack is None else check_name(flags.stack)
    except ValueError as error:
        raise UsageError(f"--stack: {error}") from None


def by_format(files: Files) -> tuple[_Named, _Named]:
    """The Compose files, and the others."""
    compose = [each for each in files.contents.items() if is_compose(*each)]
    found = [name for name, _ in compose if name in files.directories]
    if found and compose[1:]:
        raise CoveyError(
            f"Compose files are merged in order, so name each that you mean with its own -f, and "
            f"not their directory: {some_of(found)}"
        )
    return compose, [each for each in files.contents.items() if each not in compose]


def read_native(
    files: _Named, namespace: str | None, variables: Mapping[str, str], problems: list[Problem]
) -> ReadManifests:
    """It raises its own problems together with the earlier `problems`."""
    try:
        manifests = read_manifests(files, namespace, variables) if files else ReadManifests()
    except InvalidManifest as error:
        raise InvalidManifest([*problems, *error.problems]) from None
    if problems:
        raise InvalidManifest(problems)
    return manifests


def _from_native(manifests: ReadManifests, variables: Mapping[str, str]) -> Application:
    def directory_of(index: int) -> Path:
        return Path(manifests.file_of(index)).parent

    filled, problems = with_values(manifests, directory_of, {**os.environ, **variables})
    if problems:
        raise InvalidManifest(map(manifests.locate, problems))
    return Application(filled, manifests.locate)


def _from_compose(
    files: _Named,
    native: _Named,
    problems: list[Problem],
    namespace: str | None,
    flags: FileFlags,
    variables: Mapping[str, str],
    region: str | None,
    *,
    prune: bool,
    push: bool,
) -> Application:
    """Manifests that are given beside the Compose files join their stack."""
    from covey.cli.inputs import compose  # Manifests alone need not load the converter.

    project = compose.load_project(files, flags, variables)
    name = compose.stack_name(project, flags)
    problems = [*problems, *compose.name_problems(project, flags, files[0][0])]
    stack = name or "stack"
    namespace = namespace or stack
    # The files' own problems are worth hearing of even if the cluster cannot be asked.
    remembered, unasked = dict[str, str](), None
    try:
        remembered = compose.remembered_binds(project, name, namespace, region) if name else {}
    except CoveyError as error:
        unasked = error
    converted = compose.convert_project(project, flags, stack, namespace, remembered)
    conversion = converted.conversion
    filled, found = compose.with_their_values(conversion, project)
    beside = _from_native(read_native(native, namespace, variables, problems + found), variables)
    if unasked:
        raise unasked
    final = compose.with_staying(converted, beside.manifests, region, prune=prune)
    final = compose.with_builds(final, flags, push=push)
    if final is not converted:
        conversion = final.conversion
        filled, found = compose.with_their_values(conversion, project)
        if found:
            raise InvalidManifest(found)

    def locate(problem: Problem) -> Problem:
        if problem.document is None or problem.document < len(filled):
            return conversion.locate(problem)
        return beside.locate(replace(problem, document=problem.document - len(filled)))

    manifests = [*filled, *beside.manifests]
    return Application(
        manifests, locate, stack, conversion.inactive, converted.to_remember, conversion.notices
    )
