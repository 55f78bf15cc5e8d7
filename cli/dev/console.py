"""What `covey dev` prints."""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress

from covey.cli.config import default_dev_dir, login_file
from covey.cli.dev.settings import DevOptions
from covey.cli.output.text import clean_lines, counted


def say(text: str) -> None:
    # A terminal or pipe that has closed must not keep the cluster from stopping in order.
    with suppress(OSError):
        print(clean_lines(text), flush=True)


def summary(options: DevOptions, apis: Mapping[str, str]) -> str:
    """`apis` has each region's URL."""
    where = f" in each of {len(apis)} joined regions" if len(apis) > 1 else ""
    lines = [
        f"Covey is ready, with {counted(options.nodes, 'node')}{where}.",
        *(f"  API    {url} (region {region})" for region, url in apis.items()),
        f"  Logs   {options.directory / 'logs'}",
        "",
        "In another terminal:",
    ]
    if os.environ.get("COVEY_URL"):
        lines.append("  unset COVEY_URL")
    # Commands prefer a saved login, so without this they would change some other cluster.
    has_other_config = os.environ.get("COVEY_CONFIG") or os.path.exists(login_file())
    if has_other_config or options.directory != default_dev_dir():
        lines.append(f"  export COVEY_CONFIG={shlex.quote(str(options.directory / 'client.yaml'))}")
    lines += ["  covey apply -f FILE", "  covey status"]
    if len(apis) > 1:
        lines.append(f"  covey status --region {options.regions[1]}")
    lines += ["", "Ctrl-C stops everything."]
    return "\n".join(lines)


def say_dashboard_link(url: str, token: str) -> None:
    """The link signs in only on a terminal, so that the token ends up in no log."""
    say(f"The dashboard is at {url}/" + (f"#token={token}" if sys.stdout.isatty() else ""))
