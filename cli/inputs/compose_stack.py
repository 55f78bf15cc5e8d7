"""Compose files as a stack: converted in the light of what is deployed, and with their values."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from covey.cli.inputs import compose
from covey.cli.inputs.application import Application, StackOptions
from covey.cli.inputs.deployed import DeployedStack, as_choices
from covey.cli.inputs.files import Files
from covey.cli.inputs.flags import FileFlags
from covey.cli.inputs.native import from_native
from covey.cli.inputs.values import with_values
from covey.cli.output.stacks import warn_of_notices
from covey.cli.session import Session
from covey.compose.convert.converter import Conversion, convert
from covey.compose.project import Project
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.kind_info import AnyManifest

_ALLOW_EMPTY = "`external: true`, and set it with `covey secret set --allow-empty`"


def from_compose(
    files: Files,
    namespace: str | None,
    flags: FileFlags,
    variables: Mapping[str, str],
    session: Session,
    *,
    prune: bool,
    push: bool,
) -> Application:
    """Manifests that are given beside the Compose files join their stack."""
    project = compose.load_project(files, flags, variables)
    unnamed = compose.name_problems(project, flags, files)
    name, namespace = compose.place(project, flags, namespace)
    deployed = DeployedStack(session, name, namespace)

    # First find every problem, which needs neither a build nor, for most files, the cluster.
    remembered = deployed.binds() if compose.has_binds(project) and not unnamed else {}
    choices, conversion = compose.first_conversion(project, flags, name, namespace, remembered)
    contents, unread = _contents(conversion, project)
    problems = [*files.problems, *unnamed, *conversion.problems, *unread]
    beside = from_native(files._replace(problems=problems), namespace, variables)

    applied = (*conversion.manifests, *beside.manifests)
    staying = deployed.staying(applied, only=conversion.inactive if prune else None)
    built = compose.build(project, choices, flags, push=push)
    if staying or built:
        conversion = convert(project, replace(choices, staying=staying, built=built))
        if conversion.problems:
            raise InvalidManifest(conversion.problems)
    warn_of_notices(conversion.notices)

    own = [*contents, *conversion.manifests[len(contents) :]]

    def locate(problem: Problem) -> Problem:
        if problem.document is None or problem.document < len(own):
            return conversion.locate(problem)
        return beside.locate(replace(problem, document=problem.document - len(own)))

    remember = as_choices(conversion.binds)
    stack = StackOptions(name=name, prune=prune, keep=conversion.inactive, choices=remember)
    return Application([*own, *beside.manifests], locate, stack)


def _contents(conversion: Conversion, project: Project) -> tuple[list[AnyManifest], list[Problem]]:
    """The secrets and configs, which come first. They are read even if there are other problems."""
    documents = list(takewhile(lambda d: d["kind"] in ("Secret", "Config"), conversion.documents))
    manifests = conversion.manifests[: len(documents)]
    if conversion.problems:
        with suppress(InvalidManifest):
            manifests = check_manifests(documents)
    filled, unread = with_values(manifests, lambda _: Path(), project.variables, _ALLOW_EMPTY)
    return filled, list(map(conversion.locate, unread))
