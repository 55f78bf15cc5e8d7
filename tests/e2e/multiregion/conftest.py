from tests.support.cluster.multiregion import federation, three_regions, web
