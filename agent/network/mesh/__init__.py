"""The back end for real nodes: routed links, WireGuard, nftables and dnsmasq."""
