"""A TLS handshake in memory, with the strictest verification."""

import ssl

import pytest


def shake_hands(ca_pem, certificate_pem, key_pem, directory):
    """Raises what a strict client would."""
    (directory / "server.pem").write_text(certificate_pem + key_pem)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(directory / "server.pem")
    strict = ssl.create_default_context(cadata=ca_pem)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = strict.wrap_bio(down, up, server_hostname="localhost")
    for side in (client, serving.wrap_bio(up, down, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    return client.getpeercert()
