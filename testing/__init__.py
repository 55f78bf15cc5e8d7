"""Pytest fixtures with a real cluster.

Put `pytest_plugins = ["covey.testing"]` in conftest.py, or import the fixtures that you use.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pytest

from covey.client import Client
from covey.testing.cluster import Cluster

__all__ = ["Cluster", "covey_client", "covey_cluster"]

_SHARED = pytest.StashKey[Cluster]()

# In its strict mode pytest-asyncio runs only its own fixtures. AnyIO runs plain ones.
_async_fixture: Any = (
    import_module("pytest_asyncio").fixture if find_spec("pytest_asyncio") else pytest.fixture
)


def _shared(request: pytest.FixtureRequest) -> Cluster:
    """Not a fixture, so that each of the others can be imported alone."""
    stash = request.config.stash
    if _SHARED not in stash:
        folders: pytest.TempPathFactory = request.getfixturevalue("tmp_path_factory")
        stack = ExitStack()
        request.config.add_cleanup(stack.close)
        stash[_SHARED] = stack.enter_context(Cluster(folders.mktemp("covey")))
    return stash[_SHARED]


@pytest.fixture
def covey_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A cluster of one node, started once for the session and emptied after each test."""
    cluster = _shared(request)
    yield cluster
    # With a factory, the runner leaves alone whichever loop the tests use.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(cluster.reset())


@_async_fixture
async def covey_client(request: pytest.FixtureRequest) -> AsyncIterator[Client]:
    """A client of that cluster."""
    cluster = _shared(request)
    async with cluster.client() as client:
        yield client
    await cluster.reset()
