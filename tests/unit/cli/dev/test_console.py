from covey.cli.config import default_dev_dir, login_file
from covey.cli.dev.console import summary
from covey.cli.dev.settings import DevOptions


def test_the_suggested_commands_do_not_go_to_a_saved_login(monkeypatch, tmp_path):
    monkeypatch.delenv("COVEY_CONFIG", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    options = DevOptions(default_dev_dir(), 7700, 1, ("local",), False, None, None, None)
    apis = {"local": "http://127.0.0.1:7700"}
    assert "COVEY_CONFIG" not in summary(options, apis)

    login_file().parent.mkdir()
    login_file().touch()
    assert "export COVEY_CONFIG=" in summary(options, apis)
