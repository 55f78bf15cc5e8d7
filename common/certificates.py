"""Advice for certificates that only strict verification refuses, as Python 3.13's does."""

_KEY_USAGE = (
    "the CA's certificate needs a key usage extension with keyCertSign, as Python 3.13 and later "
    "insist. Issue it again with the same key and name, and "
    "`-addext keyUsage=critical,keyCertSign,cRLSign`"
)
_ADVICE = {
    "does not include key usage extension": _KEY_USAGE,
    "key usage does not include certificate signing": _KEY_USAGE,
    "without key usage keycertsign": _KEY_USAGE,
    "basic constraints of ca cert not marked critical": (
        "the CA's certificate needs `basicConstraints=critical,CA:TRUE`, as Python 3.13 and later "
        "insist"
    ),
    "missing subject key identifier": (
        "the CA's certificate needs `subjectKeyIdentifier=hash`, as Python 3.13 and later insist"
    ),
    "missing authority key identifier": (
        "the server's certificate needs `authorityKeyIdentifier=keyid`, as Python 3.13 and later "
        "insist"
    ),
}
"""By OpenSSL's words. redis-py passes on only those, and not the error's code."""


def with_advice(problem: str, otherwise: str = "") -> str:
    """The problem, followed by what the certificate lacks if its words tell."""
    advice = next((a for words, a in _ADVICE.items() if words in problem.lower()), otherwise)
    return f"{problem.rstrip('.')}; {advice}" if advice else problem
