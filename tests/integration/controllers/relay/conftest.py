from tests.support.bus.relay import bench
