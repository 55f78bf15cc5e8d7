"""The checkout, and a directory whose path is short enough for a Unix socket."""

import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
"""The checkout."""
PROGRAMS = ROOT / "tests/support/programs"


@pytest.fixture
def short_path():
    with tempfile.TemporaryDirectory(prefix="covey-") as directory:
        yield Path(directory)
