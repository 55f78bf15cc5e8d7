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
    def owns_namespace(self) -> bool:
        return self.choices.stack == self.choices.namespace

    def scoped(self, name: str) -> str:
        """Where other stacks may use the namespace, a name starts with the stack's."""
        return name if self.owns_namespace else f"{self.choices.stack}-{name}"

    def mentions(self, name: str) -> bool:
        """Whether any program is told the name: in its settings, or in a config's `content`."""
        words = _WORD.findall(name.lower())
        return self._words.issuperset(words) and (len(words) == 1 or mentions(self._told, name))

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
                *(in_url or with_port for in_url, with_port in _HOST.findall(_told_to(client))),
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


def image_name(service: Setting) -> str:
    """The image without its registry, owner, tag and digest."""
    return service["image"].text.rpartition("/")[2].partition("@")[0].partition(":")[0]
