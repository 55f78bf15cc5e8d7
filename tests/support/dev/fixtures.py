from functools import partial

import pytest


@pytest.fixture
def new_cluster(new_cluster):
    """These tests are about `covey dev` itself, so it starts as it does for a user."""
    return partial(new_cluster, cold=True)
