"""`covey why`."""

from covey.cli.config import connect
from covey.cli.options import DataOutput, Namespace, Region, ServiceName
from covey.cli.output.formats import as_document
from covey.cli.output.why import explanation_lines
from covey.schemas.base import to_data
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def why(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    output: DataOutput = None,
    region: Region = None,
) -> None:
    """Explain why a service is not healthy. Exits 0 whatever the answer."""
    async with connect(region) as client:
        explanation = await client.why(service, namespace=namespace)
    if output:
        print(as_document(to_data(explanation), output))
    else:
        print("\n".join(explanation_lines(explanation)))
