"""`covey network`."""

from cyclopts import App

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.options import DataOutput, Region
from covey.cli.output.formats import as_document
from covey.cli.output.network import check_lines
from covey.schemas.base import to_data

network = App(name="network")


@network.command
async def check(*nodes: str, output: DataOutput = None, region: Region = None) -> Exit:
    """Test every pair of nodes, and name the cause and cure of what fails. Exits 3 if any does.

    Args:
        nodes: Test only the pairs that include one of these.
    """
    async with connect(region) as client:
        report = await client.check_network(*nodes)
    print(as_document(to_data(report), output) if output else "\n".join(check_lines(report)))
    return Exit.YES if report.healthy else Exit.NO
