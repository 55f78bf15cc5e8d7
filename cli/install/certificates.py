"""A private certificate authority, and the servers' certificates that it signs."""

import ipaddress
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_AUTHORITY_LIFE, _SERVER_LIFE = timedelta(days=3650), timedelta(days=730)
_RENEW_WITHIN = timedelta(days=60)
_CLOCK_SKEW = timedelta(days=1)


class KeyPair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def parse(cls, certificate: str, key: str) -> Self:
        """Raises ValueError unless the two belong together."""
        signed = x509.load_pem_x509_certificate(certificate.encode())
        try:
            private = load_pem_private_key(key.encode(), None)
        except TypeError as error:
            raise ValueError("the key has a password") from error
        if not isinstance(private, ec.EllipticCurvePrivateKey):
            raise ValueError("the key is not an elliptic-curve key")
        if private.public_key() != signed.public_key():
            raise ValueError("the key is not the certificate's")
        return cls(signed, private)

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(Encoding.PEM).decode()

    @property
    def key_pem(self) -> str:
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    @property
    def expires(self) -> datetime:
        return self.certificate.not_valid_after_utc


def authority(old: KeyPair | None, region: str, now: datetime) -> KeyPair:
    """Keep the old CA while it outlasts a new server certificate. Then reissue it with the same
    name and key, so that whoever trusts the old copy trusts what the new one signs."""
    if old and old.expires > now + _SERVER_LIFE:
        return old
    key = old.key if old else _new_key()
    name = old.certificate.subject if old else _name(f"Covey {region} {secrets.token_hex(4)}")
    certificate = (
        _builder(name, name, key, now, _AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(signs_certificates=True), critical=True)
    )
    return KeyPair(certificate.sign(key, hashes.SHA256()), key)


def server(
    old: KeyPair | None, ca: KeyPair, role: str, hosts: Iterable[str], now: datetime
) -> KeyPair:
    """Keep the old certificate if this CA signed it for these names and it is not near expiry."""
    names = x509.SubjectAlternativeName([_host(host) for host in sorted(set(hosts))])
    if old and old.expires > now + _RENEW_WITHIN and _fits(old.certificate, ca, names):
        return old
    key = _new_key()
    # Servers are also the clients of their replicas and cluster routes.
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key())
    certificate = (
        _builder(_name(f"Covey {role}"), ca.certificate.subject, key, now, _SERVER_LIFE)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(signer, critical=False)
        .add_extension(names, critical=False)
    )
    return KeyPair(certificate.sign(ca.key, hashes.SHA256()), key)


def _fits(certificate: x509.Certificate, ca: KeyPair, names: x509.SubjectAlternativeName) -> bool:
    try:
        certificate.verify_directly_issued_by(ca.certificate)
        return certificate.extensions.get_extension_for_class(type(names)).value == names
    except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        return False


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    now: datetime,
    life: timedelta,
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _name(text: str) -> x509.Name:
    # A common name holds 64 characters, and the end is what tells two authorities apart.
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text[-64:])])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
