import secrets
from contextlib import closing

import pytest

from covey.cli.dev.ports import Ports
from tests.support.helm.kubernetes import Release, api_server


@pytest.fixture(scope="package")
def kubernetes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kubernetes")
    with closing(Ports()) as ports, api_server(directory, ports.pick) as server:
        yield server


@pytest.fixture
def new_release(kubernetes):
    return lambda: Release(*kubernetes, f"test-{secrets.token_hex(4)}")


@pytest.fixture
def release(new_release):
    return new_release()
