from tests.support.multiregion.fixtures import federation, three_regions, web

__all__ = ["federation", "three_regions", "web"]
