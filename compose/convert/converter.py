"""The entry point: from a Compose project to checked manifests."""

from dataclasses import dataclass, field
from typing import Any

from covey.compose.convert.aliases import add_aliases
from covey.compose.convert.binds import bind_key
from covey.compose.convert.contents import Contents
from covey.compose.convert.context import EXTENSION, Choices, Context, Workload
from covey.compose.convert.docker_api import check_docker_api
from covey.compose.convert.draft import Draft
from covey.compose.convert.findings import Findings, problem_at
from covey.compose.convert.jobs import is_job
from covey.compose.convert.key_check import check_keys
from covey.compose.convert.lifecycle import add_count, add_lifecycle
from covey.compose.convert.names import Names, normalised
from covey.compose.convert.networks import add_networks
from covey.compose.convert.one_machine import check_one_machine
from covey.compose.convert.own_name import add_own_names
from covey.compose.convert.placement import add_placement
from covey.compose.convert.ports import add_ports
from covey.compose.convert.program import add_program
from covey.compose.convert.setting import Setting
from covey.compose.convert.sidecars import fold_sidecar
from covey.compose.convert.traefik import add_endpoints
from covey.compose.convert.volumes import Volumes
from covey.compose.project import Project
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.kind_info import AnyManifest

__all__ = ["Choices", "Conversion", "bind_key", "convert"]


@dataclass(frozen=True)
class Conversion:
    documents: list[dict[str, Any]]
    """Minimal manifests. The `file` or `directory` of a secret or config is a full path."""
    manifests: list[AnyManifest]
    """The same, checked, and in the same order. Empty if there is a problem."""
    problems: list[Problem]
    notices: list[Problem]
    inactive: tuple[str, ...]
    """The names that the services of other profiles would have."""
    binds: dict[str, str]
    """Those of `Choices.binds` that a mount used."""
    _project: Project = field(repr=False)
    _drafts: list[Draft] = field(repr=False)

    def locate(self, problem: Problem) -> Problem:
        """Gives a problem with one of `documents` the file, line and key that it comes from."""
        if problem.document is None or problem.document >= len(self._drafts):
            return problem
        return problem_at(self._project, *_traced(self._drafts[problem.document], problem))


def convert(project: Project, choices: Choices) -> Conversion:
    """Bad input is reported in `problems`. No declared secret is read."""
    context = Context(project, choices, Findings(project))
    check_keys(context)
    _add_workloads(context)
    contents = Contents(context)
    volumes = Volumes(context, contents)
    for workload in context.workloads.values():
        add_count(context, workload)
        add_program(context, workload)
        add_ports(context, workload)
        contents.add_uses(workload)
        volumes.add(workload)
        add_placement(context, workload)
        add_lifecycle(context, workload)
        check_docker_api(context, workload)
    add_endpoints(context)
    add_own_names(context)
    add_networks(context)
    add_aliases(context)
    for workload in context.workloads.values():
        _add_native_fields(context, workload)
    for key in context.mains:
        fold_sidecar(context, context.workloads[key])
    check_one_machine(context, contents.drafts())
    drafts = [*contents.drafts(), *(each.draft for each in context.tasks.values())]
    manifests = _checked(context, drafts)
    problems = context.findings.problems()
    return Conversion(
        documents=[draft.document for draft in drafts],
        manifests=[] if problems else manifests,
        problems=problems,
        notices=context.findings.notices(),
        inactive=tuple(sorted(normalised(project.renamed.get(n, n)) for n in project.inactive)),
        binds=volumes.binds.used,
        _project=project,
        _drafts=drafts,
    )


def _add_workloads(context: Context) -> None:
    services, names = context.root["services"], Names(context.findings)
    for service in services.members():
        chosen = service[EXTENSION]["metadata"]["name"].text
        name, job = (
            names.claim(chosen or service.key, service.key, service),
            is_job(context, service),
        )
        draft = Draft("Job" if job else "Service", name, context.choices.namespace, service)
        context.workloads[service.key] = Workload(service, name, job, draft)
    known = [*context.workloads, *context.project.inactive]
    if not (context.workloads or context.project.problems):
        advice = "choose some with --profile" if known else "add one"
        context.findings.refuse(services, f"there is no service to run; {advice}")
    for key in sorted(context.choices.images.keys() - known) if known else ():
        message = f"--image names {quoted(key)}, which is not a service; {suggest(key, known)}"
        context.findings.refuse(services, message)


def _add_native_fields(context: Context, workload: Workload) -> None:
    own = workload.service[EXTENSION]
    if own.given and not own.is_mapping:
        context.findings.refuse(own, "must be a mapping of the fields of a manifest's spec")
    if (namespace := own["metadata"]["namespace"]).given:
        context.findings.refuse(namespace, "a stack has one namespace; choose it with -n")
    for entry in own.members():
        if entry.key == "metadata":
            workload.draft.overlay(("metadata",), entry)
        elif entry.key != "kind":
            workload.draft.overlay(("spec", entry.key), entry)


def _checked(context: Context, drafts: list[Draft]) -> list[AnyManifest]:
    # Of two with one name, which have been refused already, one is enough.
    distinct = list({draft.identity: draft for draft in drafts}.values())
    try:
        return check_manifests([draft.document for draft in distinct]) if distinct else []
    except InvalidManifest as error:
        for problem in error.problems:
            if problem.document is None:
                context.findings.refuse(context.root["services"], problem.message)
            else:
                path, message = _traced(distinct[problem.document], problem)
                context.findings.refuse(Setting(None, path), message)
        return []


def _traced(draft: Draft, problem: Problem) -> tuple[tuple[str | int, ...], str]:
    advice = f"; {draft.advice}" if draft.advice and problem.path.startswith("spec") else ""
    source = draft.source_of(problem.path)
    # No key stands for a field that is missing, so the message must name it.
    unwritten = source == draft.source.path and draft.document["kind"] in ("Service", "Job")
    field = f"{problem.path} " if unwritten and problem.message.startswith("is ") else ""
    return source, field + draft.reworded(problem.message) + advice
