from tests.support.agent.driver import engine_and_image, rig
