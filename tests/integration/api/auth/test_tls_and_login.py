import asyncio
import json
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from structlog.testing import capture_logs

from covey.api.main import run_api
from covey.api.server.listener import check_protection
from covey.api.settings import ApiSettings
from covey.cli.config import default_dev_dir, find_target, login_file
from covey.cli.output import status
from covey.client import Client, Unavailable
from covey.schemas import CoveyError
from tests.support.api.server import TOKEN
from tests.support.objects import document


@contextmanager
def api_in_thread(settings):
    """It gives its log, which would otherwise mix with what a command prints."""
    listening, running = threading.Event(), []

    async def serve():
        running.append(task := asyncio.create_task(run_api(settings)))
        await asyncio.sleep(0)  # It listens before its first await.
        listening.set()
        with suppress(asyncio.CancelledError):
            await task

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    with capture_logs() as log:
        thread.start()
        assert listening.wait(60)
        try:
            yield log
        finally:
            running[0].get_loop().call_soon_threadsafe(running[0].cancel)
            thread.join(60)


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """Two self-signed certificates for 127.0.0.1, with their keys."""
    folder = tmp_path_factory.mktemp("pems")
    for name in ("api", "other"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def covey(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return offline


@pytest.fixture
def secure(settings, pems):
    """The URL of an API that serves TLS."""
    tls = {"tls_cert": pems / "api.crt", "tls_key": pems / "api.key"}
    with api_in_thread(settings.model_copy(update=tls)):
        yield f"https://{settings.listen}"


async def test_the_api_does_not_start_unprotected(pems):
    cert, key = pems / "api.crt", pems / "api.key"
    for given, why in [
        ({"listen": "0.0.0.0:0"}, "refusing to serve plain HTTP"),
        ({"listen": "[::]:0"}, "refusing to serve plain HTTP"),
        ({"tls_cert": cert}, "go together"),
        ({"tls_cert": cert, "tls_key": pems / "none"}, "COVEY_TLS_KEY: cannot read"),
        ({"tls_cert": cert, "tls_key": pems / "other.key"}, "the private key of that certificate"),
    ]:
        with pytest.raises(CoveyError, match=why):
            await run_api(ApiSettings(admin_token=TOKEN, **given))
    for given in ({"allow_plain_http": True}, {"tls_cert": cert, "tls_key": key}):
        check_protection(ApiSettings(admin_token=TOKEN, listen="0.0.0.0:0", **given))


async def test_a_hang_up_during_the_handshake_is_told_in_plain_words():
    async def hang_up(reader, writer):
        await reader.read(2**16)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with Client(f"https://127.0.0.1:{port}", TOKEN) as client:
            with pytest.raises(Unavailable, match=r"the connection was lost$"):
                await client.status()


def test_a_login_that_fails_says_why_and_saves_nothing(covey, secure, pems):
    ca = ("--ca", pems / "api.crt")
    for arguments, token, why in [
        ((secure,), TOKEN, "COVEY_CA_FILE or `covey login --ca FILE`"),
        ((secure, "--ca", pems / "other.crt"), TOKEN, "not trusted by the CA file"),
        ((secure, "--ca", pems / "api.key"), TOKEN, "has no PEM certificate"),
        ((secure.replace("127.0.0.1", "localhost"), *ca), TOKEN, "is for another name"),
        ((secure.replace("https", "http"),), TOKEN, "use https://"),
        ((secure, *ca), "wrong", "the token is not valid"),
        ((secure, *ca), "", "no token was given"),
    ]:
        result = covey("login", *arguments, input=token)
        assert result.code != 0
        assert why in result.err
    assert not login_file().exists()


def test_from_login_to_revocation(covey, secure, pems, monkeypatch):
    assert covey("login", secure, "--ca", pems / "api.crt", input=f"{TOKEN}\n").code == 0
    assert login_file().stat().st_mode & 0o777 == 0o600
    with monkeypatch.context() as patient:
        patient.setattr(status, "_QUICK_SECONDS", 60)
        assert status._ask_quickly(find_target(), {})["region"] == "east"

    token = covey("token", "create", "ci", "--role", "deployer", "-n", "shop", "--expires", "1d")
    row = covey("token", "list").out.splitlines()[1]
    assert row.split()[:4] == ["ci", "deployer", "shop", "admin"]
    monkeypatch.setenv("COVEY_TOKEN", token.out.strip())
    manifest = json.dumps(document())
    refused = covey("apply", "-f", "-", "-d", input=manifest)
    assert refused.code == 1
    assert "only in namespace shop" in refused.err
    assert covey("apply", "-f", "-", "-d", "-n", "shop", input=manifest).code == 0
    described = covey("describe", "service", "web", "-n", "shop").out
    assert ["Changed", "by:", "ci"] in map(str.split, described.splitlines())

    monkeypatch.delenv("COVEY_TOKEN")
    assert covey("token", "revoke", "ci").code == 0
    monkeypatch.setenv("COVEY_URL", secure)
    monkeypatch.setenv("COVEY_TOKEN", token.out.strip())
    monkeypatch.setenv("COVEY_CA_FILE", str(pems / "api.crt"))
    assert "revoked" in covey("status").err


def test_logins_add_up_and_outrank_the_dev_cluster(covey, settings):
    url = f"http://{settings.listen}"
    for path, name in ((default_dev_dir() / "client.yaml", "dev"), (login_file(), "west")):
        path.parent.mkdir(parents=True)
        path.write_text(f"regions:\n  {name}: {{url: {name}, token: t, ca: ca.crt}}\n")
    west = ("west", "t", str(login_file().with_name("ca.crt")))
    with api_in_thread(settings):
        assert "use http://" in covey("login", url.replace("http", "https"), input=TOKEN).err
        assert "--region east" in covey("login", url, input=TOKEN).err
        assert (find_target(), find_target("east").url) == (west, url)
        assert covey("login", url, "--default", input=TOKEN).code == 0
    assert (find_target().url, find_target("west")) == (url, west)
