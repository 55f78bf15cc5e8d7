"""`covey status`."""

from typing import Annotated

from cyclopts import Parameter

from covey.cli.exits import Exit
from covey.cli.options import AllNamespaces, Output, Region
from covey.cli.output.status import show_status


def status(
    name: str | None = None,
    /,
    *,
    namespace: Annotated[str | None, Parameter(name=["--namespace", "-n"])] = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    region: Region = None,
) -> Exit:
    """Show the health of services and jobs. Exits 3 if any is unhealthy or the cluster has a fault.

    Args:
        name: Show only this service or job.
        namespace: Show only this namespace. Without a name, the default is all of them.
    """
    return show_status(name, None if all_namespaces else namespace, output, region)
