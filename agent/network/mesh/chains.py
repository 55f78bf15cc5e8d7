"""The chains of the mesh's nftables table. No I/O.

A lookup's key cannot hold another lookup, so `meta priority` and `meta mark` carry results from one
rule to the next.
"""

from covey.agent.network.mesh.layout import (
    DETOUR,
    PASS,
    PREFIX,
    TASK_PREFIX,
    VXLAN,
    WIREGUARD,
    Layout,
    detour_mark,
)

_MESH, _TASK, _TUNNEL = f'"{PREFIX}*"', f'"{TASK_PREFIX}*"', f'"{PREFIX}-*"'
_LOOPBACK = "127.0.0.0/8"
_TO_PORT = "meta l4proto . th dport"
_TCP_UDP = "meta l4proto { tcp, udp }"
_MSS = "tcp option maxseg size set"


def chains(layout: Layout, dns_port: int) -> str:
    return _arrival(layout) + _translation(layout, dns_port) + _filters(layout, dns_port)


def _from_peer(layout: Layout) -> str:
    inside = f'iifname "{WIREGUARD}" ' if layout.encrypted else f"iifname != {_MESH} "
    return f"{inside}ip saddr @tunnel_ends"


def _arrival(layout: Layout) -> str:
    """What may come in on which link, and the marks that choose its route."""
    tasks, gateway, port = layout.tasks, layout.gateway, layout.vxlan_port
    as_client = "ip saddr set ct original ip saddr"
    passed_on = f"ct original zone != 0 ct original ip daddr {layout.subnet}"
    return f"""
chain arrive {{
  type filter hook prerouting priority raw - 10; policy accept
  iifname {_TASK} goto arrive_from_task
  udp dport {port} {_from_peer(layout)} notrack accept
  iifname {_TUNNEL} goto arrive_from_peer
  iifname "lo" accept
  ip saddr {tasks} drop
  ip daddr {tasks} drop
  ip daddr {layout.services} drop
}}
chain arrive_from_task {{
  iifname . ip saddr != @links drop
  ip daddr {_LOOPBACK} drop
}}
chain arrive_from_peer {{
  ip daddr {_LOOPBACK} drop
  ip saddr {layout.subnet} drop
  # An outside client's connection remembers, as its zone, the peer that the client has dialled.
  ip saddr != {tasks} ct original zone set ether saddr map @zones
}}
chain depart {{
  type filter hook output priority raw - 10; policy accept
  udp dport {port} ip daddr @tunnel_ends notrack
}}
chain steer {{
  type filter hook prerouting priority dstnat + 10; policy accept
  iifname {_MESH} goto steer_mesh
  ip daddr {layout.subnet} meta mark set meta mark | {PASS} accept
  ip daddr {tasks} meta mark set {detour_mark(0)}
}}
chain steer_mesh {{
  meta mark set meta mark | {PASS}
  ip saddr {tasks} ip daddr {tasks} accept
  ip daddr {_LOOPBACK} ip daddr set {gateway} accept
  {passed_on} goto detour
  iifname "{VXLAN}" meta mark set {detour_mark(0)}
}}
chain detour {{
  tcp flags & syn == syn {_MSS} {layout.mtu - layout.nesting - 40}
  meta mark set ct original zone
  meta mark set meta mark map @detours
}}
chain steer_output {{
  type route hook output priority 200; policy accept
  {passed_on} ct direction reply goto detour
  ct state related ip daddr {tasks} ip daddr != {layout.subnet} goto steer_error
}}
chain steer_error {{
  # The task's node finds an outside client's connection only for what comes as that client.
  ct direction original ct reply ip daddr != {tasks} {as_client} meta mark set {detour_mark(0)}
}}
chain unmark {{
  type filter hook postrouting priority raw; policy accept
  # Whatever the routes say, nothing for a task leaves outside a tunnel.
  oifname != {_MESH} oifname != "lo" ip daddr {tasks} drop
  # VXLAN's own packet inherits the mark, and must not take the detour.
  oifname "{VXLAN}" meta mark set 0
}}
"""


def _translation(layout: Layout, dns_port: int) -> str:
    """Balancing, ports and masquerading.

    A client on loopback has the gateway's address while it is routed. That avoids `route_localnet`,
    with which only these rules would keep tasks from the node's loopback.
    """
    gateway = layout.gateway
    dns = f"ip daddr {gateway} {_TCP_UDP} th dport 53 dnat to {gateway}:{dns_port}"
    return f"""
chain translate_input {{
  type nat hook prerouting priority dstnat - 1; policy accept
  iifname {_TASK} {dns}
  ip saddr != {_LOOPBACK} ip daddr != {_LOOPBACK} goto translate
}}
chain translate_output {{
  type nat hook output priority -101; policy accept
  {dns}
  goto translate
}}
chain translate {{
  ip daddr {layout.services} goto translate_mesh
  ip daddr {layout.tasks} goto translate_mesh
  {_TO_PORT} @taken accept
  ip daddr . {_TO_PORT} @held accept
  fib daddr type != local accept
  meta priority set ip daddr . {_TO_PORT} map @ports goto pick
  meta priority set {_TO_PORT} map @published goto pick
}}
chain translate_mesh {{
  meta priority set ip daddr . {_TO_PORT} map @ports goto pick
  meta priority set ip daddr map @services goto pick
}}
chain pick {{
  meta priority vmap @picks
}}
chain picked {{
  ip saddr {_LOOPBACK} ip saddr set {gateway}
  {_TCP_UDP} dnat ip to ip daddr . {_TO_PORT} . meta priority map @ports_backends
  dnat ip to ip daddr . meta priority map @services_backends
  {_TCP_UDP} dnat ip to {_TO_PORT} . meta priority map @published_backends
}}
chain leave_loopback {{
  type filter hook output priority mangle; policy accept
  ip saddr {_LOOPBACK} ct direction original ct reply ip daddr {gateway} ip saddr set {gateway}
}}
chain translate_source {{
  type nat hook postrouting priority srcnat - 1; policy accept
  ip saddr {gateway} ct original ip saddr {_LOOPBACK} snat to {gateway}
  oifname {_MESH} goto source_in_mesh
  ip saddr {layout.subnet} oifname != "lo" masquerade
}}
chain source_in_mesh {{
  ip saddr . ip daddr @hairpins snat to {gateway}
  ip saddr {layout.tasks} accept
  oifname {_TUNNEL} fib saddr type local snat to {gateway}
  # A node would not take its own address for a client's.
  oifname {_TUNNEL} ip saddr . rt ip nexthop @peer_addresses snat to {gateway}
  # This keeps the address from Docker's masquerading.
  snat to ip saddr
}}
"""


def _filters(layout: Layout, dns_port: int) -> str:
    """What passes gets the mark that the rules in iptables accept."""
    tasks, services, gateway = layout.tasks, layout.services, layout.gateway
    vxlan = f"udp dport {layout.vxlan_port}"
    # Masqueraded, such a packet would pass for this node's own VXLAN.
    forged = "" if layout.encrypted else f"{vxlan} goto refuse"
    return f"""
chain refuse {{
  meta l4proto tcp reject with tcp reset
  reject
}}
chain admit {{
  meta priority set 0 meta mark set {PASS} accept
}}
chain isolate {{
  # Every packet is checked, so that a connection ends once it is no longer allowed.
  meta mark set 0
  meta mark set ct original ip daddr map @owners
  meta mark 0 meta mark set ct original ip daddr . {_TO_PORT} map @port_owners
  meta priority set ip saddr map @namespaces meta priority . meta mark @allowed goto admit
  meta priority set ip saddr map @identities meta priority . meta mark @allowed goto admit
  meta mark 0 ct state established,related goto admit
  goto refuse
}}
chain forward {{
  type filter hook forward priority mangle - 10; policy accept
  iifname != {_MESH} oifname != {_MESH} goto transit
  meta mark & {DETOUR} != 0 meta mark set {PASS}
  tcp flags & syn == syn jump clamp
  iifname {_TASK} ct direction original goto forward_from_task
  ct state established,related accept
  ct state invalid,untracked drop
  iifname {_TUNNEL} oifname {_TASK} accept
  iifname != {_MESH} ip daddr {tasks} ip daddr != {layout.subnet} accept
  iifname != {_MESH} oifname {_TASK} accept
  goto refuse
}}
chain clamp {{
  {_MSS} rt mtu
  iifname "{VXLAN}" {_MSS} {layout.mtu - layout.nesting - 40}
}}
chain forward_from_task {{
  oifname "{VXLAN}" ip daddr {services} goto refuse
  oifname "{VXLAN}" ip daddr {layout.subnet} goto refuse
  ct original ip daddr {services} goto isolate
  ct original ip daddr {tasks} goto isolate
  ct state established,related accept
  {forged}
  ct status dnat accept
  oifname @engine_bridges goto refuse
  oifname "docker*" goto refuse
  oifname "br-*" oifname != @other_bridges goto refuse
}}
chain transit {{
  {vxlan} ip daddr @tunnel_ends drop
  ct state established,related accept
  ct status dnat accept
  iifname @opened drop
}}
chain input {{
  type filter hook input priority mangle - 10; policy accept
  {vxlan} goto input_vxlan
  iifname {_MESH} goto input_mesh
  ct state new goto input_port
}}
chain input_port {{
  {_TO_PORT} @delivered ct status dnat goto admit
  {_TO_PORT} @delivered {_TO_PORT} @published_ports goto admit
  ct status dnat accept
  {_TO_PORT} @published_ports {_TO_PORT} != @taken ip daddr . {_TO_PORT} != @held goto refuse
}}
chain input_vxlan {{
  {_from_peer(layout)} {"goto admit" if layout.encrypted else "accept"}
  drop
}}
chain input_mesh {{
  ct original ip saddr {_LOOPBACK} ip daddr set ct original ip saddr
  ct direction reply goto admit
  ip daddr {gateway} {_TCP_UDP} th dport {dns_port} goto input_dns
  ip daddr {gateway} icmp type echo-request goto admit
  iifname {_TASK} ct original ip daddr {services} goto isolate
  iifname {_TASK} ct original ip daddr {tasks} goto isolate
  iifname {_TUNNEL} {_TO_PORT} @delivered goto admit
  # Unless it is to a published port, the rest is for the host's firewall to judge.
  meta mark set 0
  ct state new goto input_port
}}
chain input_dns {{
  iifname {_TASK} goto admit
  goto refuse
}}
chain output {{
  type filter hook output priority filter - 10; policy accept
  ip daddr {services} goto refuse
  oifname "{VXLAN}" ct original ip daddr {layout.subnet} ct direction original goto refuse
}}
"""
