from tests.support.drivers.rig import (
    LONG,
    TIMEOUT,
    read_until,
)
from tests.support.waiting import until


async def assert_closing_ends_a_command(rig, terminal):
    await rig.running("a")
    script = """trap '' HUP TERM; sleep 600 & echo $$ $! > "$SHARED/pids"; echo up; wait"""
    attached = await rig.driver.attach("a", ["sh", "-c", script], terminal)
    await read_until(attached, b"up")
    await attached.close()
    alive = 'for pid in $(cat "$SHARED/pids"); do kill -0 $pid && exit 1; done; exit 0'

    async def ended():
        return await rig.driver.execute("a", ["sh", "-c", alive], LONG) is None

    await until(ended, TIMEOUT)
    assert rig.driver.observe("a").end is None
