import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.compose.load.interpolation import substitute
from tests.support.compose_files import load_texts, messages

VARIABLES = {"SET": "a $SET ${b}", "EMPTY": ""}
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def filled(text):
    return substitute(text, VARIABLES, lambda name: None, lambda size: None)


def reference(name, operator, argument):
    """A template and its value, by the specification's table."""
    text, result = argument
    value = VARIABLES.get(name)
    outcomes = {
        ":-": value or result,
        "-": result if value is None else value,
        ":+": result if value else "",
        "+": "" if value is None else result,
    }
    return f"${{{name}{operator}{text}}}", outcomes[operator]


def joined(parts):
    return "".join(text for text, _ in parts), "".join(result for _, result in parts)


names = st.sampled_from(["SET", "EMPTY", "UNSET"])
templates = st.recursive(
    st.text("ab :-+?$", max_size=4).map(lambda text: (text.replace("$", "$$"), text))
    | names.map(lambda name: (f"${{{name}}}", VARIABLES.get(name, "")))
    | names.map(lambda name: (f"${name}/", VARIABLES.get(name, "") + "/")),
    lambda inner: (
        st.lists(inner, max_size=3).map(joined)
        | st.builds(reference, names, st.sampled_from([":-", "-", ":+", "+"]), inner)
    ),
    max_leaves=10,
)


@SEEDED
@given(templates)
def test_a_template_has_the_value_of_its_parts(template):
    assert filled(template[0]) == template[1]


@SEEDED
@given(st.text("${}:-?+aSET\n", max_size=20))
def test_doubling_each_dollar_keeps_any_text(text):
    assert filled(text.replace("$", "$$")) == text


def test_a_default_may_hold_a_template_of_swarm():
    assert filled("${UNSET:-{{.Node.ID}}}/${EMPTY-{{.Node.ID}}}/") == "{{.Node.ID}}//"


@pytest.mark.parametrize("text", ["${", "${}", "${A", "${A:=b}", "${1}", "${A:-b\n}", "${A b}"])
def test_a_malformed_reference_is_refused(text):
    with pytest.raises(ValueError, match=r"write \$\$"):
        filled(text)


def test_a_required_variable_is_a_problem_and_an_unset_one_a_single_warning():
    project = load_texts(
        """
        services:
          web:
            image: ${IMAGE:?pick a well-known one}
            user: ${EMPTY:?}
            hostname: a$UNSET
            working_dir: /$UNSET
        """,
        environment={"EMPTY": ""},
    )
    advice = "set it in the environment or in an env file"
    assert messages(project.problems) == [
        "1.yaml:3: services.web.image: the variable IMAGE is not set (pick a well-known one); "
        + advice,
        f"1.yaml:4: services.web.user: the variable EMPTY is empty; {advice}",
    ]
    assert messages(project.warnings) == [
        "1.yaml:5: services.web.hostname: the variable UNSET is not set, so it counts as empty"
    ]


@pytest.mark.parametrize(
    ("flag", "environment", "expected"),
    [
        (None, {"STAGE": "Test"}, "shop-test"),
        (None, {"STAGE": "a", "COMPOSE_PROJECT_NAME": "other"}, "other"),
        ("flag", {"STAGE": "a", "COMPOSE_PROJECT_NAME": "other"}, "flag"),
    ],
)
def test_the_name_is_a_variable_too(flag, environment, expected):
    text = "name: shop-$STAGE\nservices: {web: {image: $COMPOSE_PROJECT_NAME}}"
    project = load_texts(text, environment=environment, name=flag)
    assert project.name == project.data["services"]["web"]["image"] == expected


def test_the_directory_gives_no_name():
    assert load_texts("services: {web: {image: web}}").name is None


def test_a_name_that_loses_characters_gets_a_warning():
    project = load_texts("name: My.Shop")
    assert project.name == "myshop"
    assert str(project.warnings[0]).startswith("1.yaml:1: name: only a-z")
