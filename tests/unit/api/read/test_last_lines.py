import pytest

from covey.api.read.last_lines import excerpt


@pytest.mark.parametrize(
    ("text", "secret", "shown"),
    [
        ("", b"x", None),
        ("\n\n", b"", None),
        ("a.b\r\naxb", b"a.b\n", "[secret]\naxb"),
        ("bad line: second", b"first\nsecond", "bad line: [secret]"),
        ("x" * 995 + "hunter2-hunter2", b"hunter2-hunter2", "x" * 995 + "[secr..."),
    ],
)
def test_an_excerpt_hides_secrets_before_it_is_cut(text, secret, shown):
    assert excerpt(text, [secret]) == shown
