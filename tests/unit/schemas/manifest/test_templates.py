from covey.schemas.manifest.templates import port_variable, render, template_mistakes

FOREIGN = "{{.Ports}} {{ .State.Status }} {{name}} ${A} {} {{.Task.Slot"


def test_templates_are_filled_in_with_or_without_spaces():
    values = {"Task.Slot": "2", "Ports.my-port": "80"}
    assert render("{{.Task.Slot}}:{{ .Ports.my-port }} {{{.Task.Slot}}}", values) == "2:80 {2}"


def test_what_is_filled_in_is_not_read_again():
    values = {"Node.Name": r"{{.Task.Slot}}\1", "Task.Slot": "2"}
    assert render("{{.Node.Name}}", values) == r"{{.Task.Slot}}\1"


def test_other_braces_stay_as_typed():
    assert render(FOREIGN, {"Task.Slot": "2"}) == FOREIGN
    assert not list(template_mistakes(FOREIGN, [], "ports"))


def test_a_wrong_member_of_a_known_root_is_a_mistake():
    assert list(
        template_mistakes("{{.Task.slot}} {{.Ports.htp}} {{.Ports.http}}", ["http"], "ports")
    ) == [
        'unknown template "{{.Task.slot}}"; did you mean "Slot"?',
        'unknown template "{{.Ports.htp}}"; did you mean "http"?',
    ]


def test_a_port_has_a_variable_that_a_shell_can_read():
    assert port_variable("my-port") == "COVEY_PORT_MY_PORT"
