"""A secret or a config as users write it."""

from dataclasses import field
from typing import Annotated, Literal

from covey.schemas.base import model
from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.manifest.rules import Rule, Scope, Violations, cross_check


def _not_empty(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    return text


_Source = Annotated[str | None, Rule(_not_empty)]


@model
class ContentSource:
    """The command line reads `file`, `directory` and `variable`. The API takes the other two."""

    file: _Source = None
    """A file that holds the value. A relative path starts at the manifest's directory."""
    directory: _Source = None
    """A directory whose files are the value."""
    variable: _Source = None
    """A variable that holds the value: from --var, --var-file, or else the environment."""
    text: str | None = field(default=None, repr=False)
    """The value itself."""
    base64: str | None = field(default=None, repr=False)
    """The value itself, if it is not text."""
    allow_empty: bool = False
    """Take a value that is empty or blank."""

    @cross_check
    def _one_source(self, scope: Scope) -> Violations:
        given = (self.file, self.directory, self.variable, self.text, self.base64)
        if sum(each is not None for each in given) != 1 and scope.valid(()):
            yield (), "needs exactly one of file, directory, variable, text and base64"


@model
class SecretManifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    """The version of this format."""
    kind: Literal["Secret"] = "Secret"
    """What kind of object this is."""
    metadata: ManifestMetadata
    """The secret's name and labels."""
    spec: ContentSource
    """Where its value comes from."""


@model
class ConfigManifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    """The version of this format."""
    kind: Literal["Config"] = "Config"
    """What kind of object this is."""
    metadata: ManifestMetadata
    """The config's name and labels."""
    spec: ContentSource
    """Where its value comes from."""
