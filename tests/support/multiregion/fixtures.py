import itertools
from contextlib import closing

import pytest

from tests.support.cluster import Cluster, show_logs_on_failure
from tests.support.multiregion.service import REGIONS, GatedService
from tests.support.waiting import eventually

_NUMBERS = itertools.count(1)


@pytest.fixture(scope="package")
def three_regions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("federation") / "dev"
    cluster = Cluster(directory, nodes=1, regions=REGIONS, env={"COVEY_LEASE": "5s"})
    with closing(cluster):
        yield cluster.start()


@pytest.fixture
def federation(request, three_regions):
    """Three joined regions of one node each. Afterwards they are thawed, and have no services."""
    show_logs_on_failure(request, three_regions)
    yield three_regions
    regions = three_regions.regions.values()
    for region in regions:
        region.thaw()
    for region in regions:
        eventually(lambda region=region: all(region.peers().values()))
    for region in regions:
        region.delete_services()


@pytest.fixture
def web(federation, tmp_path):
    service = GatedService(federation, f"web{next(_NUMBERS)}", tmp_path)
    yield service
    service.end_commands()
