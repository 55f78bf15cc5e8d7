from tests.support.bus.relay import rig
