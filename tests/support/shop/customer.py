"""Using the shop from outside, whatever runs it."""

import shutil
from contextlib import suppress

import httpx2

from tests.support.network.world import From
from tests.support.shop.images import EXAMPLE
from tests.support.waiting import eventually


def copy_example(directory):
    """With a password for production, which its README has the reader make."""
    copy = shutil.copytree(EXAMPLE, directory / "shop", ignore=shutil.ignore_patterns(".env"))
    (copy / "production-password.txt").write_text("only-for-this-test\n")
    return copy


class Customer:
    def __init__(self, machine, host="127.0.0.1", port=8080):
        self._machine, self._url = machine, f"http://{host}:{port}"

    def request(self, method, path, **options):
        with httpx2.Client(transport=From(self._machine), timeout=30, trust_env=False) as client:
            return client.request(method, self._url + path, **options)

    def read(self, path="/"):
        """The page, or "" if it is not there."""
        with suppress(httpx2.TransportError):
            if (response := self.request("GET", path)).is_success:
                return response.text
        return ""

    def buy(self, item):
        """Order, and return the receipt once the worker has written it."""
        response = self.request("POST", "/orders", content=item)
        assert response.status_code == 202, response.text
        return eventually(lambda: self.read(response.text.split()[-1]))

    def await_replicas(self, count):
        """Returns once this many different replicas of web have answered."""
        seen = set()

        def all_answered():
            seen.add(self.request("GET", "/").raise_for_status().headers["Served-By"])
            return len(seen) == count

        eventually(all_answered)
