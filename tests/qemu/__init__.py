"""The mesh on the WireGuard of a kernel in QEMU, for machines whose own kernel has none."""
