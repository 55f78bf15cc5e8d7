"""Installing, upgrading and uninstalling on a real API server."""

import ipaddress
import json

import pytest
from cryptography import x509

from tests.support.helm.kubernetes import CHART, KINDS, helm, output
from tests.support.helm.values import EVERYTHING, EXTERNAL

# With the test on Docker, so that one API server does for all.
pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(600)]


def names_certified(release, server):
    certificate, authority = (
        x509.load_pem_x509_certificate(pem.encode())
        for pem in (
            release.secrets()[f"covey-{server}-tls"]["tls.crt"],
            release.objects("configmaps")["covey-trust"]["data"]["ca.crt"],
        )
    )
    certificate.verify_directly_issued_by(authority)
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return {name.value for name in names}


def changed(before, after):
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def test_a_release_keeps_its_credentials_through_upgrade_rollback_and_reinstall(release, tmp_path):
    output(helm("package", CHART, "--version=9.0.0", "--app-version=9.0.0", "-d", tmp_path))
    newer = tmp_path / "covey-9.0.0.tgz"
    assert "covey status" in release.apply(EVERYTHING)
    assert all(release.objects(kind) for kind in KINDS)
    assert "covey.east.test" in names_certified(release, "api")
    secrets, pods = release.secrets(), release.pods()

    release.apply(EVERYTHING)
    assert (release.secrets(), release.pods()) == (secrets, pods)

    release.apply(EVERYTHING, newer)
    assert release.secrets() == secrets
    assert pods.keys() - changed(pods, release.pods()) == {"covey-redis"}

    output(release.helm("rollback", "covey", "1"))
    assert (release.secrets(), release.pods()) == (secrets, pods)

    output(release.helm("uninstall", "covey"))
    assert [kind for kind in KINDS if release.objects(kind)] == ["secrets"]
    kept = release.secrets()
    assert changed(secrets, kept) == {"covey-api-tls", "covey-redis-tls", "covey-nats-tls"}

    # As after the loss of the whole cluster.
    selector = "app.kubernetes.io/component=credentials"
    saved = release.kubectl("get", "secrets", "-l", selector, "-o", "yaml")
    release.kubectl("delete", "pvc,secrets", "-l", "app.kubernetes.io/instance=covey")
    assert not release.secrets()
    release.kubectl("create", "-f", "-", stdin=saved)
    release.apply(EVERYTHING, newer)
    assert kept.items() <= release.secrets().items()
    assert f"covey-redis.{release.namespace}.svc" in names_certified(release, "redis")


def test_a_new_name_or_password_restarts_only_those_who_use_it(release):
    release.apply({})
    secrets, pods = release.secrets(), release.pods()
    values = {"nats": {"publicUrls": ["tls://192.0.2.7:4222"]}}
    release.apply(values)
    assert changed(secrets, release.secrets()) == {"covey-nats-tls"}
    assert changed(pods, release.pods()) == {"covey-nats", "covey-api"}
    assert ipaddress.ip_address("192.0.2.7") in names_certified(release, "nats")

    secrets, pods = release.secrets(), release.pods()
    release.kubectl("delete", "secret", "covey-admin-token")
    rotated = {"stringData": {"secrets-key": f"{'n' * 32},{'o' * 32}"}}
    release.kubectl("patch", "secret", "covey-secrets-key", "-p", json.dumps(rotated))
    release.apply(values)
    assert changed(secrets, release.secrets()) == {"covey-admin-token", "covey-secrets-key"}
    assert release.secrets()["covey-secrets-key"] == rotated["stringData"]
    assert changed(pods, release.pods()) == {"covey-api", "covey-dispatcher"}

    rotated = release.secrets()
    output(release.helm("rollback", "covey", "2"))
    assert release.secrets() == rotated


def test_a_secret_that_cannot_work_is_refused_before_anything_is_installed(release, new_release):
    passwords = {"nats-control-password": "a", "nats-agent-password": "b"}
    release.set_secret("own", passwords)
    assert "has no key redis-password" in release.attempt(EXTERNAL).stderr
    release.set_secret("own", passwords | {"redis-password": "hunter@2"})
    refusal = release.attempt(EXTERNAL).stderr
    assert "percent-encode" in refusal
    assert "hunter" not in refusal
    assert not release.pods()

    release.set_secret("own", passwords | {"redis-password": "hunter%402"})
    other = new_release()
    other.apply({})
    release.set_secret("shared", other.secrets()["covey-ca-tls"])
    release.apply(EXTERNAL | {"tls": {"ca": {"existingSecret": "shared"}}})
    assert not release.objects("statefulsets")
    assert release.objects("configmaps")["covey-trust"]["data"] == {"ca.crt": other.authority()}
    assert "localhost" in names_certified(release, "api")


def test_every_pod_but_a_nodes_three_meets_the_restricted_security_standard(release):
    level = "pod-security.kubernetes.io/warn=restricted"
    release.kubectl("label", "namespace", release.namespace, level)
    done = release.attempt(EVERYTHING)
    output(done)
    warnings = [line for line in done.stderr.splitlines() if "PodSecurity" in line]
    assert sorted("hostNetwork=true" in warning for warning in warnings) == [False, True, True]
    assert all("hostPath" in warning for warning in warnings)
    for pod in release.pods().values():
        assert pod["spec"]["enableServiceLinks"] is False
        assert pod["spec"]["automountServiceAccountToken"] is False
        for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])):
            assert container["securityContext"]["readOnlyRootFilesystem"]
