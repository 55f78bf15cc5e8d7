"""Checking what manifests say of one another and of stored objects, and the order to apply in."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.schemas import Job, JobManifest, JobSpec, Manifest, Service, ServiceSpec
from covey.schemas.base import to_data
from covey.schemas.errors import closest, quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.metadata import object_key

Spec = ServiceSpec | JobSpec

_MOST_GUESSES = 10
"""Each compares a name with all others, while the API answers nothing else."""


def _references(spec: Spec) -> dict[str, str]:
    """By the name of each service or job that it waits for, the field that names that."""
    paths = {name: f"spec.dependsOn.{name}" for name in spec.depends_on}
    return paths | {spec.from_: "spec.from"} if isinstance(spec, JobSpec) and spec.from_ else paths


def among(manifest: AnyManifest, keys: Container[str]) -> tuple[str, ...]:
    """The names of those of its dependencies that have these keys."""
    names = _references(manifest.spec) if isinstance(manifest, Manifest | JobManifest) else ()
    return tuple(name for name in names if object_key(manifest.metadata.namespace, name) in keys)


def in_order(view: View, manifests: Sequence[AnyManifest]) -> list[int]:
    """The manifests' indexes, each after those of its dependencies. It raises every problem."""
    return Application(view, manifests).order()


class Application:
    """The services and jobs as they will be once the manifests are stored."""

    def __init__(self, view: View, manifests: Sequence[AnyManifest]) -> None:
        self._view, self._manifests = view, manifests
        self._wanted = {
            index: each
            for index, each in enumerate(manifests)
            if isinstance(each, Manifest | JobManifest)
        }
        self._index_of = {each.metadata.key: index for index, each in self._wanted.items()}
        self._guesses = 0

    def spec(self, key: str) -> Spec | None:
        if key in self._index_of:
            return self._wanted[self._index_of[key]].spec
        return self._stored(key)

    def base_of(self, job: JobManifest) -> ServiceSpec | None:
        """The spec of the service that a job is from."""
        base = self.spec(object_key(job.metadata.namespace, job.spec.from_ or ""))
        return base if isinstance(base, ServiceSpec) else None

    def order(self) -> list[int]:
        if problems := [*self._shared_names(), *self._bad_references(), *self._bad_overlays()]:
            raise InvalidManifest(sorted(problems, key=lambda each: each.document or 0))
        try:
            keys = list(TopologicalSorter(self._graph()).static_order())
        except CycleError as error:
            raise InvalidManifest([self._cycle(error.args[1][:0:-1])]) from None
        others = [index for index in range(len(self._manifests)) if index not in self._wanted]
        return others + [self._index_of[key] for key in keys if key in self._index_of]

    def _stored(self, key: str) -> Spec | None:
        """A multi-region service counts before its rollout has reached this region."""
        view = self._view
        federation = view.get(Federation, key)
        planned = federation and federation.plan.manifest
        stored = view.get(Service, key) or view.get(Job, key) or planned
        return stored.spec if stored else None

    def _shared_names(self) -> Iterator[Problem]:
        for index, manifest in self._wanted.items():
            key, name = manifest.metadata.key, manifest.metadata.name
            rivals = (self._stored(key), self.spec(key))
            if any(rival and type(rival) is not type(manifest.spec) for rival in rivals):
                other = "service" if isinstance(manifest, JobManifest) else "job"
                message = f"there is a {other} called {name}, and jobs share names with services"
                yield Problem(path="metadata.name", message=message, document=index)

    def _bad_references(self) -> Iterator[Problem]:
        for index, manifest in self._wanted.items():
            spec, namespace = manifest.spec, manifest.metadata.namespace
            asked = [(f"spec.dependsOn.{n}", n, need) for n, need in spec.depends_on.items()]
            if isinstance(spec, JobSpec) and spec.from_:
                asked.append(("spec.from", spec.from_, "from"))
            for path, name, need in asked:
                if message := self._why_not(namespace, name, need):
                    yield Problem(path=path, message=message, document=index)

    def _bad_overlays(self) -> Iterator[Problem]:
        """A job's task must make sense once it is laid over that of its service."""
        for index, job in self._wanted.items():
            if not (isinstance(job, JobManifest) and (base := self.base_of(job))):
                continue
            whole = Manifest(metadata=job.metadata, spec=spec_for_tasks(job.spec, base))
            try:
                check_manifests([to_data(whole)])
            except InvalidManifest as error:
                for each in error.problems:
                    message = f"{each.message} (with the task of {job.spec.from_})"
                    yield replace(each, message=message, document=index)

    def _why_not(self, namespace: str, name: str, need: str) -> str | None:
        found = self.spec(object_key(namespace, name))
        if found is None:
            meant = self._guess(namespace, name)
            advice = f"did you mean {quoted(meant)}?" if meant else "apply it first, or with this"
            what = "service" if need == "from" else "service or job"
            return f"there is no {what} {quoted(name)} in namespace {namespace}; {advice}"
        if isinstance(found, JobSpec) and need != "completed":
            advice = "from needs a service" if need == "from" else "write completed"
            return f"{name} is a job; {advice}"
        if isinstance(found, ServiceSpec) and need == "completed":
            return f"{name} is a service, which never completes; write ready or started"
        return None

    def _guess(self, namespace: str, name: str) -> str | None:
        self._guesses += 1
        if self._guesses > _MOST_GUESSES:
            return None
        keys = (*self._index_of, *self._view.all(Service), *self._view.all(Job))
        return closest(name, (k.partition("/")[2] for k in keys if k.startswith(f"{namespace}/")))

    def _graph(self) -> Mapping[str, list[str]]:
        graph: dict[str, list[str]] = {}
        unseen = list(reversed(self._index_of))
        while unseen:
            if (key := unseen.pop()) not in graph:
                spec, namespace = self.spec(key), key.partition("/")[0]
                graph[key] = [
                    object_key(namespace, name) for name in (_references(spec) if spec else ())
                ]
                unseen += graph[key]
        return graph

    def _cycle(self, keys: list[str]) -> Problem:
        """Each key depends on the next, and the last on the first."""
        start = next((at for at, key in enumerate(keys) if key in self._index_of), 0)
        keys = [*keys[start:], *keys[: start + 1]]
        names = [key.partition("/")[2] for key in keys]
        specs = [spec for spec in map(self.spec, keys) if spec]
        message = f"these would wait for one another: {' -> '.join(names)}"
        if any(isinstance(spec, JobSpec) and spec.from_ in names for spec in specs):
            message += "; to run a command before a service's new version, use its update.before"
        path, document = _references(specs[0])[names[1]], self._index_of.get(keys[0])
        return Problem(path=path, message=message, document=document)
