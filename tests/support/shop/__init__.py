"""examples/shop, on Engines in namespaces, where its files need no change."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.stack")
