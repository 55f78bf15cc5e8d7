import shutil
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from covey.cli.commands.init import init
from covey.cli.config import read_client_file
from covey.cli.exits import UsageError
from covey.cli.install.directory import load_state, write_directory
from covey.schemas import CoveyError

SERVERS = {f"{role}/tls.{part}" for role in ("redis", "nats", "api") for part in ("crt", "key")}


@pytest.fixture
def root(tmp_path):
    init(tmp_path / "covey", region="east", host=["one.example"], nats_host="10.0.0.2:4333")
    return tmp_path / "covey"


def files(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.glob("*/*")}


def changed(root, before):
    return {name for name, text in files(root).items() if before.get(name) != text}


def verify(certificate, authority, name, at=None):
    trusted = Store([x509.load_pem_x509_certificate(authority.encode())])
    policy = PolicyBuilder().store(trusted).time(at or datetime.now(UTC))
    leaf = x509.load_pem_x509_certificate(certificate.encode())
    return policy.build_server_verifier(x509.DNSName(name)).verify(leaf, [])


def test_each_folder_holds_only_what_its_consumer_may_know(root):
    holders = {
        name: {path.partition("/")[0] for path, text in files(root).items() if value in text}
        for name, value in load_state(root).credentials.items()
    }
    assert holders == {
        "admin": {"ca", "api", "client"},
        "redis": {"ca", "redis", "api", "controllers"},
        "control": {"ca", "nats", "api", "controllers"},
        "agent": {"ca", "nats", "api", "agent"},
        "subscriber": {"ca", "nats", "subscriber"},
        "peer": {"ca", "nats", "api"},
        "seed": {"ca", "api", "controllers"},
        "secrets": {"ca", "api", "controllers"},
    }
    assert not [path for path in root.rglob("*") if path.stat().st_mode & 0o077]


def test_repeating_it_without_flags_changes_nothing(root):
    before = files(root)
    init(root)
    assert files(root) == before
    assert "@10.0.0.2:4333" in before["agent/covey.env"]


def test_a_new_name_and_a_renewal_change_only_the_servers_certificates(root):
    before = files(root)
    init(root, host=["two.example"])
    assert changed(root, before) == SERVERS | {"ca/site.json"}
    for name in ("one.example", "two.example", "localhost"):
        assert verify(files(root)["api/tls.crt"], before["client/ca.crt"], name)
    before = files(root)
    init(root, renew=True)
    assert changed(root, before) == SERVERS


@pytest.mark.parametrize("days", [700, 3400])
def test_certificates_are_renewed_in_time_and_old_clients_trust_them(root, days):
    before, later = files(root), datetime.now(UTC) + timedelta(days=days)
    write_directory(root, load_state(root), later)
    after = files(root)
    assert verify(after["api/tls.crt"], before["client/ca.crt"], "one.example", later)
    much_later = later + timedelta(days=700)
    assert verify(after["api/tls.crt"], after["client/ca.crt"], "one.example", much_later)


def test_a_new_authority_keeps_the_passwords(root):
    before = files(root)
    (root / "ca/ca.key").unlink()
    with pytest.raises(CoveyError, match="not a pair"):
        init(root)
    (root / "ca/ca.crt").unlink()
    init(root)
    assert {name.rpartition(".")[2] for name in changed(root, before)} == {"crt", "key"}
    assert verify(files(root)["nats/tls.crt"], files(root)["agent/ca.crt"], "one.example")


def test_rotating_a_password_keeps_the_others_and_edited_files(root, capsys):
    edited = root / "api/covey.env"
    edited.write_text(edited.read_text() + "COVEY_LOG_LEVEL=debug\n")
    before = files(root)
    init(root)
    assert files(root) == before
    init(root, rotate=["agent"])
    assert changed(root, before) == {
        *("ca/site.json", "nats/nats.conf", "agent/covey.env", "api/covey.env.new")
    }
    assert "merge covey.env.new" in capsys.readouterr().err


def test_it_makes_no_new_credentials_beside_old_ones(root):
    shutil.rmtree(root / "ca")
    before = files(root)
    with pytest.raises(CoveyError, match="put the ca folder back"):
        init(root)
    assert files(root) == before


def test_a_directory_keeps_its_region(root):
    with pytest.raises(CoveyError, match="is for region east"):
        init(root, region="west")


@pytest.mark.parametrize(
    "flags", [{"host": ["a b"]}, {"region": "*"}, {"redis_host": "a:0"}, {"nats_host": 'a"\nb'}]
)
def test_a_bad_flag_is_named_and_nothing_is_written(tmp_path, flags):
    with pytest.raises(UsageError, match="--" + next(iter(flags)).replace("_", "-")):
        init(tmp_path / "covey", **flags)
    assert not (tmp_path / "covey").exists()


def test_the_client_file_names_its_ca_under_any_directory_name(tmp_path):
    root = tmp_path / "covey-\N{BIRD}"
    init(root)
    [api] = read_client_file(root / "client/client.yaml").values()
    assert api.ca_file == str(root / "client/ca.crt")
