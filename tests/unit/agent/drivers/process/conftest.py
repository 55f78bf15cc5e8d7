from tests.support.agent.process_driver import node_files
