"""The settings in each component's folder. A folder holds only what its component may know."""

from pathlib import Path

from covey.bus.crypto.sealing import JoinToken
from covey.bus.messaging.permissions import authorization_block
from covey.cli.config import Target, client_file_text
from covey.cli.install.state import InstallState

DURABLE_REDIS = ("appendonly yes", "appendfsync always", 'save ""', "maxmemory-policy noeviction")
FOLDERS_WITH_CA = ("redis", "nats", "controllers", "api", "agent", "subscriber", "client")


def settings_files(state: InstallState, root: Path) -> dict[str, str]:
    """By their paths under `root`."""
    secret = state.credentials

    def nats_url(user: str) -> str:
        return f"tls://{user}:{secret[user]}@{state.address('nats')}"

    def environment(folder: str, user: str, **more: object) -> str:
        shared = {"region": state.region, "ca_file": root / folder / "ca.crt"}
        settings = shared | {"nats_url": nats_url(user)} | more
        return "".join(f"COVEY_{name.upper()}={value}\n" for name, value in settings.items())

    control_plane = {
        "redis_url": f"rediss://:{secret['redis']}@{state.address('redis')}",
        "cluster_seed": secret["seed"],
        "secrets_key": secret["secrets"],
    }
    api = Target(f"https://{state.address('api')}", secret["admin"], str(root / "client/ca.crt"))
    return {
        "redis/redis.conf": _redis(state, root / "redis"),
        "nats/nats.conf": _nats(state, root / "nats"),
        "controllers/covey.env": environment("controllers", "control", **control_plane),
        "api/covey.env": environment(
            "api",
            "control",
            **control_plane,
            listen=state.address("api").listening,
            tls_cert=root / "api" / "tls.crt",
            tls_key=root / "api" / "tls.key",
            admin_token=secret["admin"],
            agent_url=nats_url("agent"),
            peer_url=nats_url("peer"),
        ),
        "agent/covey.env": environment(
            "agent", "agent", join_token=JoinToken.from_seed(secret["seed"])
        ),
        "subscriber/covey.env": environment("subscriber", "subscriber"),
        "client/client.yaml": client_file_text({state.region: api}),
    }


def _redis(state: InstallState, folder: Path) -> str:
    host, port = state.address("redis").listening
    lines = [
        "# Redis keeps its data in its working directory.",
        f"bind {host}",
        "port 0",
        f"tls-port {port}",
        f'tls-cert-file "{folder}/tls.crt"',
        f'tls-key-file "{folder}/tls.key"',
        f'tls-ca-cert-file "{folder}/ca.crt"',
        "tls-auth-clients no",
        "tls-replication yes",
        f"requirepass {state.credentials['redis']}",
        f"masterauth {state.credentials['redis']}",
        *DURABLE_REDIS,
    ]
    return "\n".join([*lines, ""])


def _nats(state: InstallState, folder: Path) -> str:
    lines = [
        "# NATS keeps the event feed in its working directory.",
        f'listen: "{state.address("nats").listening}"',
        'jetstream { store_dir: "." }',
        "tls {",
        f'  cert_file: "{folder}/tls.crt"',
        f'  key_file: "{folder}/tls.key"',
        "  timeout: 10",
        "}",
    ]
    return "\n".join([*lines, authorization_block(state.region, state.credentials)])
