"""`covey why`."""

from collections.abc import Iterator

from ..schemas import Health
from ..schemas.api import Explanation
from ..schemas.base import to_data
from ..schemas.finding import Finding
from ..schemas.metadata import DEFAULT_NAMESPACE
from .connection import connect
from .formats import as_document
from .options import DataOutput, Namespace, Region
from .text import clean, indented, no_leader, service_label


async def why(
    service: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    output: DataOutput = None,
    region: Region = None,
) -> None:
    """Say why each missing replica is missing. It exits 0 whatever the answer.

    Parameters
    ----------
    service
        The service's name.
    """
    async with connect(region) as client:
        explanation = await client.why(service, namespace=namespace)
    if output:
        print(as_document(to_data(explanation), output))
    else:
        print("\n".join(_lines(explanation)))


def _lines(explanation: Explanation) -> Iterator[str]:
    status = explanation.status
    label = service_label(explanation.namespace, explanation.name)
    last_known = " when last known" if status.health is Health.UNKNOWN else ""
    yield f"{label}: {status.health}, {status.ready} of {status.desired} ready{last_known}"
    yield from (no_leader(each.name) for each in explanation.controllers if not each.has_leader)
    for finding in explanation.findings:
        yield from _finding(finding)
    if not explanation.findings and status.health is not Health.UNKNOWN:
        yield clean(status.reason) or "Nothing is missing."


def _finding(finding: Finding) -> Iterator[str]:
    if finding.slot is None:
        yield clean(finding.text)
    else:
        place = "Slot" if isinstance(finding.slot, int) else "Node"
        yield clean(f"{place} {finding.slot}: {finding.text}")
    if finding.stderr:
        source = f" of {finding.task}" if finding.task else ""
        yield indented(f"Last lines of stderr{source}:\n{indented(finding.stderr)}")
