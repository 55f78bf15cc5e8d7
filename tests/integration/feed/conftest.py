from tests.support.feed.fixtures import bench

__all__ = ["bench"]
