"""Which API the command talks to."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from covey.client import Client

_FORM = "regions: {NAME: {url: URL, token: TOKEN}}"


class Target(NamedTuple):
    url: str
    token: str
    ca_file: str | None = None


def default_dev_dir() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "covey" / "dev"


def login_file() -> Path:
    """Where `covey login` saves."""
    if config := os.environ.get("COVEY_CONFIG"):
        return Path(config).expanduser()
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(home) / "covey" / "client.yaml"


def find_target(region: str | None = None) -> Target:
    """From COVEY_URL, else COVEY_CONFIG, else `covey login`, else the default `covey dev`."""
    url, token, config = (os.environ.get(f"COVEY_{name}") for name in ("URL", "TOKEN", "CONFIG"))
    if url:
        if not token:
            raise _error("COVEY_URL is set, so COVEY_TOKEN must be too")
        if region:
            raise _error("--region picks from a client file, but COVEY_URL names one API")
        return Target(url, token)
    path = _client_file()
    if not config and not path.exists():
        raise _error(
            "no cluster to talk to: start one with `covey dev`, use `covey login URL`, "
            "or set COVEY_URL and COVEY_TOKEN, or COVEY_CONFIG"
        )
    regions = read_client_file(path)
    if region and region not in regions:
        from covey.schemas.errors import quoted, suggest

        raise _error(f"{path} has no region {quoted(region)}; {suggest(region, regions)}")
    target = regions[region or next(iter(regions))]
    return target._replace(token=token) if token else target


def client_file_regions() -> dict[str, Target]:
    """Every API that the command may turn to. Under COVEY_URL, a client file is not consulted."""
    path = _client_file()
    return {} if os.environ.get("COVEY_URL") or not path.exists() else read_client_file(path)


def _client_file() -> Path:
    saved = login_file()
    chosen = os.environ.get("COVEY_CONFIG") or os.path.exists(saved)
    return saved if chosen else default_dev_dir() / "client.yaml"


def read_client_file(path: Path) -> dict[str, Target]:
    """The file's regions, in order. There is at least one."""
    from ruamel.yaml import YAML, YAMLError  # With COVEY_URL, nothing needs it.

    reader: Any = YAML(typ="base", pure=True)
    try:
        data = reader.load(path.read_bytes())
    except OSError as error:
        raise _error(f"cannot read {path}: {error.strerror}") from error
    except YAMLError as error:
        # The parser's own message would quote the line, and the token with it.
        mark = getattr(error, "problem_mark", None)
        raise _error(f"{path}{f':{mark.line + 1}' if mark else ''}: not valid YAML") from None
    try:
        regions = {
            name: Target(entry["url"].strip(), entry["token"].strip(), _ca_file(entry, path))
            for name, entry in data["regions"].items()
        }
    except (AttributeError, KeyError, TypeError):
        regions = {}
    if not regions:
        raise _error(f"{path} is not a client file, which has the form {_FORM}")
    return regions


def _ca_file(entry: Any, path: Path) -> str | None:
    """A relative path starts at the client file, so that the two can be copied together."""
    # JSON may escape an emoji as two halves, which the YAML parser leaves apart.
    ca = entry.get("ca", "").encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return os.path.abspath(path.parent / os.path.expanduser(ca)) if ca else None


def client_file_text(regions: Mapping[str, Target]) -> str:
    """As JSON, which is YAML too."""
    entries = {
        name: {"url": url, "token": token} | ({"ca": ca} if ca else {})
        for name, (url, token, ca) in regions.items()
    }
    return json.dumps({"regions": entries}, indent=2) + "\n"


def _error(message: str) -> Exception:
    from covey.schemas import CoveyError  # It brings pydantic, which `covey status` does without.

    return CoveyError(message)


def connect(region: str | None) -> "Client":
    from covey.client import Client  # It brings pydantic, which `covey status` does without.

    return Client(*find_target(region))
