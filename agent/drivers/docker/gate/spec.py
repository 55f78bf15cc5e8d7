"""Puts the gate in front of a container's program. No I/O."""

from collections.abc import Sequence
from pathlib import Path

from covey.agent.drivers.base import Launch, Unstartable
from covey.agent.drivers.docker.containers.helpers import bind
from covey.agent.drivers.docker.containers.spec import program_words
from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.docker.gate.programs import ENV, FLOCK, command
from covey.agent.drivers.docker.images.pull import Image

GATE, FIFO = "/covey/gate", "closed"

_LOADER_VARIABLES = ("LD_PRELOAD", "LD_AUDIT")


def withheld_variables(launch: Launch, image: Image) -> tuple[str, ...]:
    """The `NAME=VALUE`s that would load the image's libraries into the gate, which they may break.

    They are left out of the container's environment, and given to each program that runs in it.
    """
    env = {name: value for name, _, value in (each.partition("=") for each in image.env)}
    env |= launch.env
    return tuple(f"{name}={env[name]}" for name in _LOADER_VARIABLES if env.get(name))


def gated(spec: Json, launch: Launch, image: Image, folder: Path) -> Json:
    """Return the spec of a container whose program waits at the gate in `folder`.

    `flock -F` opens the FIFO, which blocks until the agent does too, and then becomes the program.
    """
    entrypoint, arguments = program_words(launch, image)
    withheld = withheld_variables(launch, image)
    _check_program([*entrypoint, *arguments], after_env=bool(withheld))
    restore = (*command(GATE, ENV), *withheld) if withheld else ()
    names = [each.partition("=")[0] for each in withheld]
    host: Json = spec["HostConfig"]
    mounts = [*host["Mounts"], bind(folder, GATE, read_only=True)]
    spec = spec | {
        "Entrypoint": [*command(GATE, FLOCK), "-F", f"{GATE}/{FIFO}", *restore, *entrypoint],
        "Cmd": arguments,
        # To the Engine, a name with no value unsets the image's variable.
        "Env": [*(each for each in spec["Env"] if each.partition("=")[0] not in names), *names],
        "HostConfig": host | {"Mounts": mounts},
    }
    if not launch.engine_network:
        spec |= {"NetworkDisabled": True, "ExposedPorts": {}}
        spec["HostConfig"] |= {"NetworkMode": "none", "PortBindings": {}}
    if restore and "Healthcheck" not in spec and (check := image.health_command):
        spec["Healthcheck"] = {"Test": ["CMD", *restore, *check]}
    return spec


def _check_program(words: Sequence[str], *, after_env: bool) -> None:
    if not words:
        raise Unstartable("the image has no command; give the task one")
    # `flock` and `env` would take these for their own arguments.
    if words[0].startswith("-") or (after_env and "=" in words[0]):
        raise Unstartable(f"cannot run {words[0]}: No such file or directory")
