"""One seed: a small cluster, random faults and operators' requests, and then convergence."""

import traceback
from datetime import timedelta
from unittest.mock import patch

from covey.controllers.dispatcher import session_manager
from tests.simulation.convergence import require_converged
from tests.simulation.faults import Faults
from tests.simulation.job_operators import HookOperator, JobOperator
from tests.simulation.operators import Operator
from tests.support.simulation.clock import Clock
from tests.support.simulation.dispatcher import FakeChannel
from tests.support.simulation.invariants import QUIET, Violation, require
from tests.support.simulation.region import Region

_CHECK_EVERY, _CONVERGE_SECONDS, _QUIET_SECONDS = 3, 600, 10


def has_jobs(seed):
    """The other seeds have only services, with no hooks or dependencies."""
    return seed % 3 == 2


def run_seed(seed, trace=None):
    """What went wrong, if anything."""
    clock, channel = Clock(seed, trace), FakeChannel()
    with (
        patch.object(session_manager, "Channel", lambda *keys: channel),
    ):
        try:
            _run_scenario(clock, channel, has_jobs(seed), shared=seed % 6 == 4)
        except Violation as violation:
            return str(violation)
        except Exception as error:
            clock.log("error", traceback.format_exc())
            where = traceback.extract_tb(error.__traceback__)[-1]
            return f"{where.name} raised {error!r}"
    return None


def _run_scenario(clock, channel, jobs, shared):
    random, regions = clock.random, {}
    names = ["east", "west", "south"][
        : random.choice([1] * 7 + [2, 2, 3] * (not jobs) + [2, 3] * jobs)
    ]
    if jobs:  # So that the first firing is near.
        clock.start += timedelta(seconds=random.uniform(45, 60))
    for name in names:
        nodes = random.choice([2, 2, 3]) if len(names) == 1 else 1
        regions[name] = Region(name, clock, channel, regions, nodes)
    if jobs:
        theme = "hooks across" if len(names) > 1 else random.choice(["jobs", "schedules", "hooks"])
        operator = (HookOperator if "hooks" in theme else JobOperator)(regions, random, theme)
    else:
        themes = [None, None, None, "fenced", "fenced", "crowded", "crowded", "one-shot"]
        theme = "regions" if len(names) > 1 else random.choice(themes)
        theme = "shared" if shared and len(names) == 1 else theme
        operator = Operator(regions, random, theme)
    faults = Faults(clock, operator, theme)
    clock.run(0.5)
    operator.begin(regions["east"])
    clock.run(random.choice([0.1, 4]))

    clock.fault_rate = random.choice([0.01, 0.05, 0.15])
    for _ in range(random.randint(4, 10)):
        if random.random() < 0.5:
            operator.act()
        else:
            faults.inject(regions[random.choice(names)])
        clock.run(random.choice([0.03, 0.3, 2, 5, 20]) * random.random())
    clock.run(random.choice([0, 10, 25]))

    clock.log("everywhere", "the faults stop")
    clock.fault_rate = 0
    faults.recover_all()
    for region in regions.values():
        region.faults_active = False
    _settle(clock, regions.values(), operator)


def _settle(clock, regions, operator):
    """Convergence counts only if it lasts, since late messages are still on their way."""
    deadline = clock.time + _CONVERGE_SECONDS
    while True:
        for region in regions:
            operator.unblock_rollouts(region)
        clock.run(_CHECK_EVERY)
        late = clock.time > deadline
        if not late and not all(map(_is_idle, regions)):
            continue
        try:
            for region in regions:
                require_converged(region)
            break
        except Violation:
            if late:
                raise
    for region in regions:
        for process in region.processes:
            if process.valid:
                process.require_idle()
    converged = clock.time
    clock.log("everywhere", "converged")
    clock.run(_QUIET_SECONDS)
    for region in regions:
        require(region.checks.last_write < converged - 1, QUIET, f"{region.name} wrote again")


def _is_idle(region):
    busy = not all(each.idle and each.awake for each in region.processes)
    return not busy and region.clock.time - region.checks.last_write > _QUIET_SECONDS
