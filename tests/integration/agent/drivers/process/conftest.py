from tests.support.agent.process_driver import processes
