"""Brings the links and routes between nodes to what the layout and the peers call for."""

import json
from collections.abc import Iterable, Sequence

from covey.agent.network.base import NetworkUnavailable
from covey.agent.network.mesh import programs
from covey.agent.network.mesh.host import Host, batch, read_host, tune_link
from covey.agent.network.mesh.layout import (
    PREFIX,
    TASK_PREFIX,
    VXLAN,
    WIREGUARD,
    Layout,
    Remote,
    hardware_address,
)
from covey.agent.network.mesh.routes import Found, additions, deletions, node_facts, rule_facts
from covey.agent.network.mesh.wireguard import WireGuard

_VNI = 7710


def _is_as_wanted(vxlan: Found, layout: Layout, source: str | None) -> bool:
    data = vxlan.get("linkinfo", {}).get("info_data", {})
    found = vxlan.get("address"), data.get("port"), data.get("local")
    return found == (hardware_address(layout.gateway), layout.vxlan_port, source)


class Tunnels:
    def __init__(self, wireguard: WireGuard, owner: str) -> None:
        self._wireguard, self._owner = wireguard, owner

    async def sync(
        self,
        host: Host,
        layout: Layout,
        remotes: Sequence[Remote],
        address: str | None,
        opened: Iterable[str],
    ) -> bool:
        """Returns whether anything differed.

        `address` is the node's, if it is on a link. `opened` are to forward only for the mesh.
        """
        if made := await self._make_links(host, layout, address):
            host = await read_host()
        mtus = {VXLAN: layout.mtu - layout.nesting, WIREGUARD: layout.mtu}
        missing: list[str] = []
        for name in mtus.keys() & host.links:
            tune_link(name)
            if host.links[name]["mtu"] != mtus[name] or "UP" not in host.links[name]["flags"]:
                missing.append(f"link set {name} mtu {mtus[name]} up")
        wanted = {*node_facts(layout, remotes), *rule_facts(layout, remotes, opened, host.rules)}
        missing += additions(wanted - host.facts)
        await batch(missing)
        # What is replaced or deleted can take more with it, so a deletion may find nothing.
        unwanted = (fact for fact in host.facts - wanted if TASK_PREFIX not in fact[1])
        await batch(deletions(unwanted), check=False)
        forwarded = await self._sync_forwarding_entries(layout, remotes)
        keyed = layout.encrypted and await self._wireguard.configure(layout.port, remotes)
        return made or bool(missing) or forwarded or keyed

    async def rehearse(self, host: Host, layout: Layout) -> None:
        """Make the links, with no way in for traffic. That also claims the machine's mesh."""
        await self._make_links(host, layout, None)
        await batch([f"link set {VXLAN} down"])
        if layout.encrypted:
            await batch([f"link set {WIREGUARD} up"])
            await self._wireguard.configure(layout.port, ())

    async def _make_links(self, host: Host, layout: Layout, address: str | None) -> bool:
        """In an order that lets VXLAN and WireGuard swap ports."""
        source = layout.gateway if layout.encrypted else address
        vxlan, link = host.links.get(VXLAN), host.links.get(WIREGUARD)
        made = False
        if vxlan and not _is_as_wanted(vxlan, layout, source):
            await batch([f"link delete {VXLAN}"])
            vxlan = None
        if layout.encrypted:
            made = await self._wireguard.create(link)
            if link and not vxlan:
                await programs.run("wg", "set", WIREGUARD, "listen-port", str(layout.port))
        elif link:
            await self._wireguard.remove(link)
        if not vxlan:
            await self._make_vxlan(layout, source)
        if not vxlan or not host.owner:
            await programs.run("ip", "link", "set", VXLAN, "alias", self._owner)
        return made or not vxlan

    async def _make_vxlan(self, layout: Layout, source: str | None) -> None:
        link = f"{VXLAN} address {hardware_address(layout.gateway)} arp off"
        tunnel = f"id {_VNI} dstport {layout.vxlan_port} nolearning udpcsum"
        await batch([f"link add {link} type vxlan {tunnel} {f'local {source}' if source else ''}"])
        try:
            tune_link(VXLAN)
            await batch([f"link set {VXLAN} up"])
        except programs.ProgramFailed as error:
            await batch([f"link delete {VXLAN}"], check=False)
            raise NetworkUnavailable(
                f"VXLAN cannot listen on {layout.vxlan_port}/udp ({error}): "
                "free that port, or set the allocator's COVEY_NETWORK_PORT"
            ) from None

    async def _sync_forwarding_entries(self, layout: Layout, remotes: Sequence[Remote]) -> bool:
        shown = json.loads(await programs.run("bridge", "-json", "fdb", "show", "dev", VXLAN))
        found = {entry["mac"]: entry["dst"] for entry in shown if "dst" in entry}
        ends = {hardware_address(remote.gateway): remote.tunnel_end(layout) for remote in remotes}
        lines = [f"fdb delete {mac} dev {VXLAN}" for mac in found if mac not in ends]
        lines += [
            f"fdb replace {mac} dev {VXLAN} dst {end} permanent"
            for mac, end in ends.items()
            if end and found.get(mac) != end
        ]
        await batch(lines, "bridge")
        return bool(lines)

    async def remove(self, host: Host) -> None:
        await self._wireguard.remove(host.links.get(WIREGUARD))
        links = [f"link delete {name}" for name in host.links if _is_ours(name)]
        await batch(links + deletions(host.facts), check=False)


def _is_ours(link: str) -> bool:
    return link.startswith((TASK_PREFIX, f"{PREFIX}-"))
