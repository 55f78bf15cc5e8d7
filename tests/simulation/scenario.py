"""One seed: a small cluster, a storm of faults and operators' whims, and then calm."""

import traceback
from unittest.mock import patch

from covey.controllers.dispatcher import session_manager
from tests.simulation.convergence import require_converged
from tests.simulation.faults import Faults
from tests.simulation.operators import Operator
from tests.support.simulation.clock import Clock
from tests.support.simulation.dispatcher import Postbox
from tests.support.simulation.invariants import QUIET, Broken, require
from tests.support.simulation.region import Region

_LOOK_EVERY, _PATIENCE, _QUIET_SECONDS = 3, 600, 10


def run_seed(seed, story=None):
    """What went wrong, if anything."""
    clock, postbox = Clock(seed, story), Postbox()
    with (
        patch.object(session_manager, "Channel", lambda *keys: postbox),
    ):
        try:
            _play(clock, postbox)
        except Broken as broken:
            return str(broken)
        except Exception as error:
            clock.tell("error", traceback.format_exc())
            where = traceback.extract_tb(error.__traceback__)[-1]
            return f"{where.name} raised {error!r}"
    return None


def _play(clock, postbox):
    random, regions = clock.random, {}
    names = ["east", "west", "south"][: random.choice([1] * 7 + [2, 2, 3])]
    for name in names:
        nodes = random.choice([2, 2, 3]) if len(names) == 1 else 1
        regions[name] = Region(name, clock, postbox, regions, nodes)
    theme = "regions" if len(names) > 1 else random.choice([None, None, "fenced", "crowded"])
    operator = Operator(regions, random, theme)
    faults = Faults(clock, operator, theme)
    clock.run(0.5)
    for name in operator.names:
        operator.apply(regions["east"], name, first=True)
    clock.run(random.choice([0.1, 4]))

    clock.noise = random.choice([0.01, 0.05, 0.15])
    for _ in range(random.randint(4, 10)):
        if random.random() < 0.5:
            operator.act()
        else:
            faults.strike(regions[random.choice(names)])
        clock.run(random.choice([0.03, 0.3, 2, 5, 20]) * random.random())
    clock.run(random.choice([0, 10, 25]))

    clock.tell("everywhere", "the faults stop")
    clock.noise = 0
    faults.end_all()
    for region in regions.values():
        region.stormy = False
    _settle(clock, regions.values(), operator)


def _settle(clock, regions, operator):
    """Late messages and frozen processes are still to come, so it must last to count."""
    deadline = clock.time + _PATIENCE
    while True:
        for region in regions:
            operator.unstick(region)
        clock.run(_LOOK_EVERY)
        late = clock.time > deadline
        if not late and not all(map(_at_rest, regions)):
            continue
        try:
            for region in regions:
                require_converged(region)
            break
        except Broken:
            if late:
                raise
    for region in regions:
        for process in region.processes:
            if process.valid:
                process.require_idle()
    converged = clock.time
    clock.tell("everywhere", "converged")
    clock.run(_QUIET_SECONDS)
    for region in regions:
        require(region.checks.last_write < converged - 1, QUIET, f"{region.name} wrote again")


def _at_rest(region):
    busy = not all(each.idle and each.awake for each in region.processes)
    return not busy and region.clock.time - region.checks.last_write > _QUIET_SECONDS
