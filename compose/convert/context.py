"""What every step of a conversion works from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from covey.compose.convert.draft import Draft
from covey.compose.convert.findings import Findings
from covey.compose.convert.names import mentions
from covey.compose.convert.setting import Setting
from covey.compose.load.shapes import NATIVE_EXTENSION
from covey.compose.project import Project

EXTENSION = NATIVE_EXTENSION
_WORD = re.compile(r"[\w-]+")
_HOST = re.compile(r"(?://|@)([\w.-]++)(?!:[^\s/@]*+@)|(?<![\w.-])([\w.-]++):\d")
_HOST_ARGUMENT = re.compile(
    r"(?:(?<!\S)(?:-h|--host(?:name)?|nc(?:\s++-\w++(?:\s++\d++(?!\S))?){1,4})[\s=]++|/dev/tcp/)"
    r"[\"']?(\w[\w.-]*+)"
)
_HOST_VARIABLE = re.compile("(?i)host|server|addr")


@dataclass(frozen=True)
class Choices:
    """What the user has said beside the files."""

    stack: str
    namespace: str
    binds: Mapping[str, str] = field(default_factory=dict[str, str])
    """By `bind_key`: copy, volume or host."""
    images: Mapping[str, str] = field(default_factory=dict[str, str])
    """By Compose service: the reference that --image gives."""
    built: Mapping[str, str] = field(default_factory=dict[str, str])
    """By Compose service: the reference that --build made."""
    staying: Mapping[str, set[str]] = field(default_factory=dict[str, set[str]])
    """By each member that stays deployed though it is not converted: those that it may reach."""


@dataclass(frozen=True)
class Workload:
    """A Compose service, and the service or job that it becomes."""

    service: Setting
    name: str
    is_job: bool
    draft: Draft


@dataclass(frozen=True)
class Context:
    project: Project
    choices: Choices
    findings: Findings
    workloads: dict[str, Workload] = field(default_factory=dict[str, Workload])
    """By their names in the files, and sorted."""

    @property
    def root(self) -> Setting:
        return Setting(self.project.data)

    @property
    def tasks(self) -> dict[str, Workload]:
        """The workloads that are not sidecars."""
        return {key: each for key, each in self.workloads.items() if key not in self.mains}

    @property
    def owns_namespace(self) -> bool:
        return self.choices.stack == self.choices.namespace

    def scoped(self, name: str) -> str:
        """Where other stacks may use the namespace, a name starts with the stack's."""
        return name if self.owns_namespace else f"{self.choices.stack}-{name}"

    def mentions(self, name: str) -> bool:
        """Whether any program is told the name: in its settings, or in a config's `content`."""
        words = _WORD.findall(name.lower())
        return self._words.issuperset(words) and (len(words) == 1 or mentions(self._told, name))

    def main_of(self, workload: Workload) -> Workload:
        """The one whose task it runs in: itself, unless it is a sidecar."""
        return self.workloads[self.mains.get(workload.service.key, workload.service.key)]

    def clients_of(self, service: Setting) -> set[str]:
        """The other services that are told one of its names as a host's."""
        told = (self.hosts.get(name, ()) for name in names_of(service))
        return set[str]().union(*told) - {service.key}

    @cached_property
    def containers(self) -> dict[str, str]:
        """The services that have a `container_name`, by that."""
        services = self.root["services"].members()
        return {
            each["container_name"].text: each.key for each in services if each["container_name"]
        }

    @cached_property
    def mains(self) -> dict[str, str]:
        """By each service that has another's network, and so becomes a sidecar, that other."""
        services, found = self.root["services"], dict[str, str]()
        for service in services.members():
            kind, _, name = service["network_mode"].text.partition(":")
            main = {"service": name, "container": self.containers.get(name)}.get(kind)
            if main and main != service.key and services[main].given:
                found[service.key] = main
        return found

    @cached_property
    def mostly_restarted(self) -> bool:
        """Whether more than half of the services ask to be restarted always."""
        policies = [each["restart"].text for each in self.root["services"].members()]
        return 2 * sum(each in ("always", "unless-stopped") for each in policies) > len(policies)

    @cached_property
    def awaited(self) -> dict[str, set[str]]:
        """By service, the conditions under which others depend on it."""
        found: dict[str, set[str]] = {}
        for service in self.root["services"].members():
            for entry in service["depends_on"].members():
                found.setdefault(entry.key, set()).add(entry["condition"].text)
        return found

    @cached_property
    def hosts(self) -> dict[str, set[str]]:
        """By each name that is plainly used as a host's, the services that are told it."""
        found: dict[str, set[str]] = {}
        for client in self.root["services"].members():
            variables = client["environment"].members()
            for host in (
                *hosts_in(_told_to(client)),
                *(each.text for each in variables if _HOST_VARIABLE.search(each.key)),
                *(link.text.partition(":")[0] for link in client["links"]),
            ):
                found.setdefault(host, set()).add(client.key)
        return found

    @cached_property
    def _told(self) -> str:
        services = (_told_to(service) for service in self.root["services"].members())
        return "\n".join((*services, *(c["content"].text for c in self.root["configs"].members())))

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self._told.lower()))


def _told_to(service: Setting) -> str:
    """The settings in which a program may be given another's name or address."""
    keys = ("environment", "command", "entrypoint", "healthcheck", "pre_start", "dns", EXTENSION)
    return "\n".join(text for key in keys for text in service[key].texts())


def hosts_in(text: str) -> set[str]:
    """The names that stand where a host's does: in a URL, before a port, or after `-h`."""
    found = {in_url or with_port for in_url, with_port in _HOST.findall(text)}
    return found | set(_HOST_ARGUMENT.findall(text))


def names_of(service: Setting) -> list[str]:
    """Those by which Compose's services reach it."""
    aliases = (name for each in service["networks"].members() for name in each["aliases"].texts())
    names = (service.key, service["container_name"].text, service["hostname"].text, *aliases)
    return list(dict.fromkeys(filter(None, names)))


def image_name(service: Setting) -> str:
    """The image without its registry, owner, tag and digest."""
    return service["image"].text.rpartition("/")[2].partition("@")[0].partition(":")[0]
