import subprocess

from tests.support.cli.command import manifest
from tests.support.cluster.warm import COVEY


def test_text_is_escaped_where_the_output_is_ascii(covey, cluster):
    assert covey("apply", "-f", "-", "-d", input=manifest(replicas=0, labels={"a": "é"})).code == 0
    done = subprocess.run(
        [*COVEY, "describe", "service", "web"],
        env=cluster.cli_env | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert rb"\xe9" in done.stdout


def test_the_namespace_flag_does_not_move_a_service_out_of_default(covey):
    named = manifest(replicas=0).replace('"name": "web"', '"name": "web", "namespace": "default"')
    for verb in ("plan", "apply"):
        refused = covey(verb, "-f", "-", "-n", "prod", input=named)
        assert refused.code == 1
        assert "web is in default, but -n asks for prod" in refused.err
    assert covey("get", "services", "-A", "-o", "name").out == ""


def test_an_argument_that_the_locale_cannot_decode_gives_no_traceback(covey):
    result = covey("status", "caf\udcc3\udca9")
    assert result.code == 2
    assert "locale" in result.err


def test_a_selector_with_a_no_break_space_is_refused(covey):
    result = covey("get", "services", "-l", "team=my\xa0shop")
    assert result.code == 1
    assert "no-break space" in result.err
