"""Brings one container's networks and firewall in line with the topology."""

from covey.agent.network.base import Attachment
from covey.agent.network.engine.firewall import Firewalls
from covey.agent.network.engine.networks import EngineNetworks
from covey.agent.network.engine.retired import RetiredGroups
from covey.agent.network.engine.ruleset import ruleset
from covey.agent.network.engine.snapshot import Container, Snapshot
from covey.agent.network.engine.topology import Party, Segment, Topology
from covey.schemas.errors import CoveyError


class Placer:
    def __init__(self, networks: EngineNetworks, firewalls: Firewalls) -> None:
        self._networks, self.firewalls = networks, firewalls
        self._retired = RetiredGroups()

    def needs_gate(self, party: Party, topology: Topology, seen: Snapshot | None) -> bool:
        """Whether a new task will join a network on which it must refuse callers."""
        segments = topology.segments(party)
        if seen:
            self._retired.update(topology, seen)
            segments = [*segments, *self._retired.inherited(party, topology, seen)]
        return not all(topology.admits(party, segment) for segment in segments)

    async def place(
        self,
        task: Attachment,
        container: Container,
        topology: Topology,
        seen: Snapshot,
        *,
        new: bool = False,
    ) -> Snapshot:
        """Join before leaving, so that the container always has its way out and its ports."""
        party, failure = Party.of_task(task), None
        self._retired.update(topology, seen)
        inherited = self._retired.inherited(party, topology, seen) if new else []
        wanted = [*topology.segments(party), *inherited]
        try:
            seen = await self._join(task, container, topology, seen, wanted)
        except CoveyError as error:
            failure = error  # What is no longer allowed must still be taken away.
        unwanted = self._retired.unwanted(party, container.id, topology, seen)
        for segment in unwanted:
            await self._networks.part(container, seen.networks[segment])
        seen = await self._networks.look() if unwanted or failure else seen
        await self._guard(task, container, topology, seen, topology.segments(party))
        if failure:
            raise failure
        return seen

    async def _join(
        self,
        task: Attachment,
        container: Container,
        topology: Topology,
        seen: Snapshot,
        wanted: list[Segment],
    ) -> Snapshot:
        """It joins a network on which it must refuse callers only once it has the rules."""
        party = Party.of_task(task)
        missing = [s for s in wanted if not seen.address_of(container.id, s)]
        guarded = [segment for segment in missing if not topology.admits(party, segment)]
        if guarded and not await self.firewalls.work():
            guarded = []
        for segment in missing:
            if segment not in guarded:
                seen = await self._networks.join(container, segment, seen)
        if guarded and container.running:
            for segment in guarded:
                await self._networks.ensure(segment)
            seen = await self._networks.look()
            await self._guard(task, container, topology, seen, wanted)
            for segment in guarded:
                seen = await self._networks.join(container, segment, seen)
        return seen

    async def _guard(
        self,
        task: Attachment,
        container: Container,
        topology: Topology,
        seen: Snapshot,
        wanted: list[Segment],
    ) -> None:
        if container.running:
            party = Party.of_task(task)
            segments = {*wanted, *seen.segments_of(container.id)}
            rules = ruleset(party, segments, topology, seen)
            if not rules or await self.firewalls.work():
                await self.firewalls.load(task.uid, container.id, rules)
