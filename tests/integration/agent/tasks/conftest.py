from tests.support.agent.runs import program
