"""`covey dev`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from pydantic import TypeAdapter, ValidationError

from covey.cli.config import default_dev_dir
from covey.cli.dev.cluster import run_cluster
from covey.cli.dev.settings import DevOptions
from covey.cli.exits import UsageError, checking_flag
from covey.controllers.settings import Timeout
from covey.schemas.names import check_name
from covey.schemas.units import parse_cores, parse_size

_MOST_NODES = 100
_LAST_PORT = 65535


def dev(
    *,
    directory: Annotated[Path | None, Parameter(name="--dir")] = None,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=_LAST_PORT))] = 7700,
    nodes: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=_MOST_NODES))] = 3,
    regions: str = "local",
    node_timeout: str | None = None,
    node_cpu: str | None = None,
    node_memory: str | None = None,
    compact: bool = False,
) -> None:
    """Run a whole cluster on this machine, until Ctrl-C.

    Args:
        directory: Where the cluster keeps its data and logs. Other commands find a cluster in the
            default directory, ~/.local/state/covey/dev, without any settings.
        port: The API's port; each further region takes the next. 0 picks free ones.
        nodes: How many agents to run in each region.
        regions: The regions' names, separated by commas. Each has a control plane, and all are
            joined.
        node_timeout: How long a node may miss heartbeats before it is marked down; 15s by default.
        node_cpu: Cores that each node offers; by default, all of this machine's.
        node_memory: Memory that each node offers, such as 2Gi; by default, all of this machine's.
        compact: Run a region's controllers in one process.
    """
    names = tuple(name.strip() for name in regions.split(","))
    for name in names:
        _check("--regions", name, check_name)
        if names.count(name) > 1:
            raise UsageError(f"--regions: {name} is named twice")
    if port + len(names) - 1 > _LAST_PORT:
        raise UsageError(f"--port: {len(names)} regions need as many ports, from {port} up")
    _check("--node-timeout", node_timeout, TypeAdapter[object](Timeout).validate_python)
    _check("--node-cpu", node_cpu, parse_cores)
    _check("--node-memory", node_memory, parse_size)
    run_cluster(
        DevOptions(
            directory=(directory or default_dev_dir()).expanduser().absolute(),
            port=port,
            nodes=nodes,
            regions=names,
            compact=compact,
            node_timeout=node_timeout,
            node_cpu=node_cpu,
            node_memory=node_memory,
        )
    )


def _check(flag: str, value: str | None, parse: Callable[[str], object]) -> None:
    with checking_flag(flag):
        try:
            if value is not None:
                parse(value)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
