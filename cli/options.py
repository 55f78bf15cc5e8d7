"""Flags that several verbs share."""

from typing import Annotated, Literal

from cyclopts import Parameter

from covey.cli.exits import UsageError

Format = Literal["json", "yaml", "wide", "name"]

ServiceName = Annotated[str, Parameter(help="The service's name.")]
Files = Annotated[
    list[str],
    Parameter(
        name=["--file", "-f"],
        allow_leading_hyphen=True,
        json_list=False,
        help="A manifest or Compose file, a directory, or - for standard input. May be repeated.",
    ),
]
Namespace = Annotated[str, Parameter(name=["--namespace", "-n"], help="The namespace to use.")]
AnyNamespace = Annotated[
    str | None,
    Parameter(
        name=["--namespace", "-n"], help="The namespace to use: default, or for a stack, any."
    ),
]
ManifestNamespace = Annotated[
    str | None,
    Parameter(
        name=["--namespace", "-n"],
        help="The namespace for the objects. A manifest that names another one is refused.",
    ),
]
AllNamespaces = Annotated[
    bool, Parameter(name=["--all-namespaces", "-A"], help="Include every namespace.")
]
Output = Annotated[Format | None, Parameter(name=["--output", "-o"], help="The output format.")]
DataOutput = Annotated[
    Literal["json", "yaml"] | None, Parameter(name=["--output", "-o"], help="The output format.")
]
Region = Annotated[
    str | None, Parameter(help="Which region of the client file to talk to; by default the first.")
]
OnlyRegion = Annotated[
    str | None, Parameter(help="For a multi-region service, act on this region only.")
]
SkipRegions = Annotated[
    list[str] | None,
    Parameter(
        help="Continue without this region, which catches up later. May be repeated.",
        json_list=False,
    ),
]
Adopt = Annotated[
    bool,
    Parameter(
        help="Take over another stack's object, or a service of the same name in another region."
    ),
]
Detach = Annotated[bool, Parameter(name=["--detach", "-d"], help="Do not wait for the outcome.")]
Timeout = Annotated[
    str | None, Parameter(help="Stop waiting after this long, such as 90s. The change continues.")
]


OwnRegion = Annotated[str | None, Parameter(help="The region's name. [COVEY_REGION]")]
Redis = Annotated[str | None, Parameter(help="Redis's URL. [COVEY_REDIS_URL]")]
Nats = Annotated[str | None, Parameter(help="NATS URLs, separated by commas. [COVEY_NATS_URL]")]
MetricsListen = Annotated[
    str | None,
    Parameter(help="HOST:PORT for /metrics, /healthz and /readyz. [COVEY_METRICS_LISTEN]"),
]


def whole_number(what: str, text: str, least: int = 0) -> int:
    """The parser's own integers would round 2.5."""
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) >= least):
        raise UsageError(f"{what} must be a whole number, {least} or more")
    return int(text)
