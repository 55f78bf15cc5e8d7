"""examples/shop is an ordinary Compose application."""

from tests.support.docker.compose import TIMEOUT, find_compose
from tests.support.shop.customer import Customer, copy_example


def test_it_runs_under_docker_compose(laptop):
    def compose(*arguments):
        command = [*find_compose(), "--file", folder / "compose.yaml", *arguments]
        return laptop.run(*command, timeout=TIMEOUT)

    folder, customer = copy_example(laptop.directory), Customer(laptop)
    compose("up", "--wait")

    assert customer.buy("tea") == "Receipt 1: one tea\n"
    assert customer.read() == "Welcome to the shop\nOrder 1: tea\n"
    assert customer.request("POST", "/orders", content="soup").status_code == 400
    customer.await_replicas(3)
    assert compose("ps", "--all", "--quiet", "report") == ""
    assert compose("run", "--rm", "--no-tty", "report") == "tea: 1"
