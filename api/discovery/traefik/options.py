"""The Traefik options that tags may set.

Traefik refuses a provider's whole answer for one unknown field or mistyped value, and keeps the
servers that it had. So nothing is passed on that is not listed here with its type, and each
type's reader accepts only what Traefik is sure to decode.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from covey.schemas.errors import quoted

_DURATION = re.compile(r"[0-9]{1,9}|([0-9]{1,5}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h)){1,6}")
"""Seconds, or Go's notation, with too few digits to overflow."""
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Reference(str):
    """The name of a middleware or a Traefik service, as a tag gives it."""


def text(value: str) -> str:
    return value


def texts(value: str) -> list[str]:
    items = [item.strip() for item in value.split(",")]
    if not all(items):
        raise ValueError("must be one or more values, with commas between them")
    return items


def reference(value: str) -> Reference:
    if not value:
        raise ValueError("must be a name")
    return Reference(value)


def references(value: str) -> list[Reference]:
    return [Reference(item) for item in texts(value)]


def boolean(value: str) -> bool:
    if value.lower() not in _BOOLEANS:
        raise ValueError(f"{quoted(value)} is neither true nor false")
    return _BOOLEANS[value.lower()]


def integer(value: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", value):
        raise ValueError(f"{quoted(value)} is not a whole number of up to 18 digits")
    return int(value)


def duration(value: str) -> str:
    if not _DURATION.fullmatch(value):
        raise ValueError(f"{quoted(value)} is not a duration such as 500ms, 10s or 1h30m")
    return value


def scheme(value: str) -> str:
    if value not in ("http", "https", "h2c"):
        raise ValueError(f"{quoted(value)} is not http, https or h2c")
    return value


Reader: TypeAlias = Callable[[str], object]
Shape: TypeAlias = "Reader | Group | Named | Numbered"


@dataclass(frozen=True)
class Group:
    fields: Mapping[str, Shape]
    switch: bool = False
    """Whether `=true` turns it on with its defaults."""


@dataclass(frozen=True)
class Named:
    """Entries under names that the user chooses."""

    each: Shape


@dataclass(frozen=True)
class Numbered:
    """Entries written as `name[0]`, `name[1]` and so on."""

    each: Shape


def _group(**fields: Shape) -> Group:
    return Group(fields)


def _switch(**fields: Shape) -> Group:
    return Group(fields, switch=True)


def _all(reader: Reader, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), reader)


_IP_STRATEGY = _group(depth=integer, excludedIPs=texts)
_SOURCE = _group(ipStrategy=_IP_STRATEGY, requestHeaderName=text, requestHost=boolean)
_PASSWORDS = _group(users=texts, removeHeader=boolean, **_all(text, "usersFile realm headerField"))
_HEADERS = Group(
    _all(
        boolean,
        """accessControlAllowCredentials addVaryHeader browserXssFilter contentTypeNosniff
        forceSTSHeader frameDeny isDevelopment stsIncludeSubdomains stsPreload""",
    )
    | _all(
        texts,
        """accessControlAllowHeaders accessControlAllowMethods accessControlAllowOriginList
        accessControlAllowOriginListRegex accessControlExposeHeaders allowedHosts
        hostsProxyHeaders""",
    )
    | _all(
        text,
        """contentSecurityPolicy customBrowserXSSValue customFrameOptionsValue permissionsPolicy
        publicKey referrerPolicy""",
    )
    | _all(integer, "accessControlMaxAge stsSeconds")
    | dict.fromkeys(
        ("customRequestHeaders", "customResponseHeaders", "sslProxyHeaders"), Named(text)
    )
)
_HTTP_MIDDLEWARE = _group(
    addPrefix=_group(prefix=text),
    basicAuth=_PASSWORDS,
    buffering=_group(
        retryExpression=text,
        **_all(integer, "maxRequestBodyBytes maxResponseBodyBytes"),
        **_all(integer, "memRequestBodyBytes memResponseBodyBytes"),
    ),
    chain=_group(middlewares=references),
    circuitBreaker=_group(
        expression=text,
        responseCode=integer,
        **_all(duration, "checkPeriod fallbackDuration recoveryDuration"),
    ),
    compress=_switch(
        minResponseBodyBytes=integer, **_all(texts, "excludedContentTypes includedContentTypes")
    ),
    contentType=_switch(),
    digestAuth=_PASSWORDS,
    errors=_group(query=text, service=reference, status=texts),
    forwardAuth=_group(
        address=text,
        authResponseHeadersRegex=text,
        trustForwardHeader=boolean,
        tls=_group(insecureSkipVerify=boolean, **_all(text, "ca cert key")),
        **_all(texts, "addAuthCookiesToResponse authRequestHeaders authResponseHeaders"),
    ),
    grpcWeb=_group(allowOrigins=texts),
    headers=_HEADERS,
    inFlightReq=_group(amount=integer, sourceCriterion=_SOURCE),
    ipAllowList=_group(sourceRange=texts, rejectStatusCode=integer, ipStrategy=_IP_STRATEGY),
    rateLimit=_group(average=integer, burst=integer, period=duration, sourceCriterion=_SOURCE),
    redirectRegex=_group(regex=text, replacement=text, permanent=boolean),
    redirectScheme=_group(scheme=text, port=text, permanent=boolean),
    replacePath=_group(path=text),
    replacePathRegex=_group(regex=text, replacement=text),
    retry=_group(attempts=integer, initialInterval=duration),
    stripPrefix=_group(prefixes=texts),
    stripPrefixRegex=_group(regex=texts),
)
_HTTP_BALANCER = _group(
    server=_group(scheme=scheme),
    passHostHeader=boolean,
    serversTransport=text,
    responseForwarding=_group(flushInterval=duration),
    sticky=_group(
        cookie=_switch(name=text, sameSite=text, maxAge=integer, secure=boolean, httpOnly=boolean)
    ),
    healthCheck=_group(
        followRedirects=boolean,
        headers=Named(text),
        **_all(text, "hostname method mode path scheme"),
        **_all(integer, "port status"),
        **_all(duration, "interval timeout"),
    ),
)
_TLS: dict[str, Shape] = {
    "certResolver": text,
    "options": text,
    "domains": Numbered(_group(main=text, sans=texts)),
}
_ROUTER: dict[str, Shape] = {
    "entryPoints": texts,
    "middlewares": references,
    "priority": integer,
    "rule": text,
    "service": reference,
}
_TCP_BALANCER = _group(serversTransport=text, proxyProtocol=_switch(version=integer))
_TCP_MIDDLEWARE = _group(ipAllowList=_group(sourceRange=texts), inFlightConn=_group(amount=integer))

OPTIONS = _group(
    enable=boolean,
    http=_group(
        routers=Named(_group(tls=_switch(**_TLS), **_ROUTER)),
        services=Named(_group(loadBalancer=_HTTP_BALANCER)),
        middlewares=Named(_HTTP_MIDDLEWARE),
    ),
    tcp=_group(
        routers=Named(_group(tls=_switch(passthrough=boolean, **_TLS), **_ROUTER)),
        services=Named(_group(loadBalancer=_TCP_BALANCER)),
        middlewares=Named(_TCP_MIDDLEWARE),
    ),
    udp=_group(routers=Named(_group(entryPoints=texts, service=reference))),
)
