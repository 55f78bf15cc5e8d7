"""Certificates under the strict verification that Python 3.13 and later use."""

import ssl
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from covey.bus.errors import Unavailable
from covey.bus.messaging.client import _distrust, _explain
from covey.bus.store.pool import translated
from covey.cli.install.certificates import KeyPair, authority, server
from covey.client.transport import Transport
from tests.support.tls import shake_hands


def without(ca, extension):
    old = ca.certificate
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        old.serial_number,
        old.not_valid_before_utc,
        old.not_valid_after_utc,
        [each for each in old.extensions if not isinstance(each.value, extension)],
    )
    return KeyPair(builder.sign(ca.key, hashes.SHA256()), ca.key)


def connect(ca, directory):
    pair = server(None, ca, "api", ["localhost"], datetime.now(UTC))
    return shake_hands(ca.certificate_pem, pair.certificate_pem, pair.key_pem, directory)


def test_the_certificates_of_covey_init_pass(tmp_path):
    seen = connect(authority(None, "local", datetime.now(UTC)), tmp_path)
    assert seen["subjectAltName"] == (("DNS", "localhost"),)


@pytest.mark.parametrize(
    ("extension", "advice"),
    [
        (x509.KeyUsage, "keyUsage=critical,keyCertSign"),
        (x509.SubjectKeyIdentifier, "subjectKeyIdentifier=hash"),
    ],
)
async def test_each_client_says_what_the_authority_lacks(tmp_path, extension, advice):
    with pytest.raises(ssl.SSLCertVerificationError) as refused:
        connect(without(authority(None, "local", datetime.now(UTC)), extension), tmp_path)
    assert advice in _explain(refused.value)
    assert advice in _distrust(refused.value)
    with pytest.raises(Unavailable, match=advice), translated():
        raise refused.value
    transport = Transport("https://localhost", "token", 5)
    assert advice in transport._explained(refused.value)
    await transport.close()
