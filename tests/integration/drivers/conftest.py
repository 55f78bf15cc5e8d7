from tests.support.drivers.fixtures import engine_and_image, rig

__all__ = ["engine_and_image", "rig"]
