"""`covey why`."""

from covey.cli.config import connect
from covey.cli.options import DataOutput, Namespace, Region
from covey.cli.output.formats import as_document
from covey.cli.output.why import AnyExplanation, explanation_lines
from covey.cli.task_lookup import nothing_named
from covey.client import Client, Invalid, NotFound
from covey.schemas import Job, Run, Service
from covey.schemas.base import to_data
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def why(
    name: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    output: DataOutput = None,
    region: Region = None,
) -> None:
    """Explain why a service, a job or a run is not as it should be. Exits 0 whatever the answer.

    Args:
        name: A service, a job or a run.
    """
    async with connect(region) as client:
        explanation = await _explain(client, namespace, name)
    if output:
        print(as_document(to_data(explanation), output))
    else:
        print("\n".join(explanation_lines(explanation)))


async def _explain(client: Client, namespace: str, name: str) -> AnyExplanation:
    errors: dict[type, NotFound | Invalid] = {}
    for kind, ask in ((Service, client.why), (Job, client.why_job), (Run, client.why_run)):
        try:
            return await ask(name, namespace=namespace)
        except (NotFound, Invalid) as error:  # A run's name can be too long for a service.
            errors[kind] = error
    raise nothing_named(name, errors)
