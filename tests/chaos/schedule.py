"""Which faults a seed gives, and when."""

import random
from dataclasses import dataclass

from covey.controllers.registry import CONTROLLER_NAMES

CONTROLLERS = tuple(sorted(CONTROLLER_NAMES, key=lambda name: name != "dispatcher"))
"""The first is the one whose outages outlast the node timeout."""
COPIES = ("mortal", "lasting")
SHELTERED = ("sheltered-1", "sheltered-2")
"""No fault is aimed at these nodes, so any harm to their tasks is the control plane's doing."""
EXPOSED = ("exposed-1", "exposed-2", "exposed-3")

CUTS = ("stall", "sever")
"""A stalled link holds its bytes back. A severed one drops its connections and takes no more."""
REST = 1.5
"""How long a target is left alone after a fault."""

_PACE = 0.84
_CYCLE, _CRITICAL_WINDOW = 30, 13
_CRITICAL = ("redis", "nats", "dispatcher")


@dataclass(frozen=True)
class Timing:
    """In seconds. A long fault outlasts the node timeout, and on a node the fence too."""

    lease: float = 2
    node_timeout: float = 5
    fence: float = 6
    short: tuple[float, float] = (0.1, 1.0)
    medium: tuple[float, float] = (2.2, 3.5)
    long: tuple[float, float] = (6, 8)
    long_on_node: tuple[float, float] = (8, 13)


@dataclass(frozen=True)
class Fault:
    at: float
    seconds: float
    action: str
    role: str
    """A controller, `api`, `redis` or `nats`; on a node, `agent`, `runner` or `link`."""
    node: str | None = None
    peers: tuple[str, ...] = ()
    """The servers that a cut hides."""
    both: bool = False
    """It hits the standby too."""

    @property
    def lane(self):
        """A lane has one fault at a time. `fence` needs a node's agent or its runner."""
        return (self.node, self.role == "link") if self.node else self.role


def schedule(count, seed, timing, controllers=CONTROLLERS):
    """Every new dispatcher gives nodes a fresh timeout, so none would ever go down unless the
    dispatcher and its servers were spared for a part of each cycle."""
    rng = random.Random(seed)
    faults, free_at, now, cycle = [], {}, 0.0, 1
    outages = _outages(rng, controllers)
    while len(faults) < count:
        now += rng.expovariate(1 / _PACE)
        if now > cycle * _CYCLE:
            fault = Fault(now, rng.uniform(*timing.long), **next(outages))
            faults.append(fault)
            free_at[fault.lane], cycle = now + fault.seconds + REST, cycle + 1
            continue
        for _ in range(50):
            fault = _draw(rng, now, timing, controllers)
            spared = fault.role in _CRITICAL and now % _CYCLE + fault.seconds > _CRITICAL_WINDOW
            if not spared and free_at.get(fault.lane, 0) <= now:
                faults.append(fault)
                free_at[fault.lane] = now + fault.seconds + REST
                break
    return faults


def _outages(rng, controllers):
    """A cycle opens with one of these, for longer than nodes may be silent."""
    outages = [{"action": a, "role": r} for a in ("kill", "freeze") for r in ("redis", "nats")]
    both = {"role": controllers[0], "both": True}
    outages += [both | {"action": "freeze"}]
    outages += [both | {"action": cut, "peers": (p,)} for cut in CUTS for p in ("redis", "nats")]
    while True:
        yield from rng.sample(outages, len(outages))


def _draw(rng, now, timing, controllers):
    on_node = rng.random() < 0.28
    longest = timing.long_on_node if on_node else timing.long
    calm_ahead = on_node and _CRITICAL_WINDOW - 3 < now % _CYCLE < _CRITICAL_WINDOW + 7
    [span] = rng.choices([timing.short, timing.medium, longest], [5, 3, 12 if calm_ahead else 1])
    seconds = rng.uniform(*span)
    if on_node:
        role = rng.choice(["agent", "runner", "link"])
        action = rng.choice(CUTS if role == "link" else ["kill", "freeze"])
        peers = ("nats",) if role == "link" else ()
        if (role, action) == ("runner", "kill"):
            seconds = 0  # Its agent starts another.
        return Fault(now, seconds, action, role, rng.choice(EXPOSED), peers)
    roles = ["redis", "nats", "api", *controllers]
    [role] = rng.choices(roles, [5 if role in _CRITICAL else 1 for role in roles])
    actions = ["kill", "freeze"] + ([] if role in ("redis", "nats") else [rng.choice(CUTS)])
    action = rng.choice(actions)
    peers = rng.choice([("redis",), ("nats",), ("redis", "nats")]) if action in CUTS else ()
    return Fault(now, seconds, action, role, peers=peers)
