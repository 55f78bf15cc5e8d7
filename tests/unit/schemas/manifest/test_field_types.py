"""A field of a type that the reader cannot fill is its author's mistake, not the user's."""

import pytest

from covey.schemas.base import model
from covey.schemas.manifest.field_types import fields_of


@pytest.mark.parametrize("shape", [list[str], str | int, tuple[str, int], dict[str, set[str]]])
def test_an_unsupported_type_is_refused_by_the_name_of_its_field(shape):
    @model
    class Quota:
        zones: shape

    with pytest.raises(TypeError, match=r"Quota\.zones cannot be .*tuple\[X, \.\.\.\]"):
        fields_of(Quota)
