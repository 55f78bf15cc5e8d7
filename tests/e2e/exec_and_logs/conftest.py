from tests.support.exec_and_logs.fixtures import client, program

__all__ = ["client", "program"]
