"""What every step of a conversion works from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from covey.compose.convert.draft import Draft
from covey.compose.convert.findings import Findings
from covey.compose.convert.names import mentions
from covey.compose.convert.setting import Setting
from covey.compose.project import Project

EXTENSION = "x-covey"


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
        return mentions(self._told, name)

    @cached_property
    def _told(self) -> str:
        services = (told_to(service) for service in self.root["services"].members())
        return "\n".join((*services, *(c["content"].text for c in self.root["configs"].members())))


def told_to(service: Setting) -> str:
    """The settings in which a program may be given another's name or address."""
    keys = ("environment", "command", "entrypoint", "healthcheck", "pre_start", "dns", EXTENSION)
    return "\n".join(text for key in keys for text in service[key].texts())


def image_name(service: Setting) -> str:
    """The image without its registry, owner, tag and digest."""
    return service["image"].text.rpartition("/")[2].partition("@")[0].partition(":")[0]
