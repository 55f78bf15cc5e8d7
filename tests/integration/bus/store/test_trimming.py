from datetime import timedelta

from covey.bus.store.commit import Position
from covey.controllers.reaper import Reaper
from tests.support.bus.peer import task


async def test_the_log_is_trimmed_even_if_no_reaper_leads_for_long(peer):
    async def oldest_after_a_term_at(seconds):
        await Reaper(peer.bus, 5).trim_log(began + timedelta(seconds=seconds))
        return (await peer.bus.read_log(Position(0, 0))).entries[0].position

    began = peer.bus.now()
    first = await peer.create(task("a", 1))
    assert await oldest_after_a_term_at(0) < first
    second = await peer.create(task("b", 2))
    assert await oldest_after_a_term_at(10) < first
    assert await oldest_after_a_term_at(20) == first
    assert await oldest_after_a_term_at(40) == second
