"""All that one command applies or plans, and the calls that send it."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypedDict

from covey.client import Client, Invalid
from covey.schemas import ConfigManifest, CoveyError, Manifest, SecretManifest
from covey.schemas.api.core import ApplyAnswer
from covey.schemas.api.plan import PlanAnswer
from covey.schemas.errors import quoted, some_of, suggest
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.kind_info import AnyManifest


class StackOptions(TypedDict):
    """As `Client.apply_stack` takes them."""

    name: str
    prune: bool
    keep: Sequence[str]
    choices: Mapping[str, str]


@dataclass(frozen=True)
class Application:
    manifests: Sequence[AnyManifest]
    """With the values of secrets and configs."""
    locate: Callable[[Problem], Problem]
    stack: StackOptions | None = None

    async def apply(
        self, client: Client, skip: Sequence[str], *, adopt: bool, if_generation: int | None
    ) -> ApplyAnswer:
        manifests = self.manifests
        with self._locating_problems():
            if self.stack:
                return await client.apply_stack(
                    manifests=manifests, skip_regions=skip, adopt=adopt, **self.stack
                )
            items = await client.apply(
                manifests, if_generation=if_generation, skip_regions=skip, adopt=adopt
            )
            return ApplyAnswer(items=tuple(items))

    async def plan(self, client: Client, skip: Sequence[str], *, adopt: bool) -> PlanAnswer:
        manifests = self.manifests
        with self._locating_problems():
            if self.stack:
                return await client.plan_stack(
                    manifests=manifests, skip_regions=skip, adopt=adopt, **self.stack
                )
            plans = await client.plan(manifests, skip_regions=skip, adopt=adopt)
            return PlanAnswer(items=tuple(plans))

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

    @contextmanager
    def _locating_problems(self) -> Generator[None]:
        """Give the file and line to each problem that the API finds in the manifests."""
        try:
            yield
        except Invalid as error:
            if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise CoveyError(f"{error}{_uploads_note(self.manifests)}") from None
            if not error.problems:
                raise
            raise InvalidManifest(map(self.locate, error.problems)) from None


def _uploads_note(manifests: Sequence[AnyManifest]) -> str:
    uploads = [each for each in manifests if isinstance(each, SecretManifest | ConfigManifest)]
    uploads.sort(key=lambda each: -len(each.spec.base64 or each.spec.text or ""))
    if not uploads:
        return ""
    return (
        ", and this one holds the values of all secrets, configs and bound files; set the largest "
        "with `covey secret set` or `covey config set`, or put them in the image. From the "
        f"largest: {some_of([each.metadata.name for each in uploads])}"
    )
