from covey.schemas.base import model


def test_a_model_has_the_docstring_that_was_written_and_no_other():
    @model
    class Described:
        """OpenAPI shows this."""

    @model
    class Bare:
        name: str

    assert (Described.__doc__, Bare.__doc__) == ("OpenAPI shows this.", None)
