"""Runs a copy of a command on each of several private hosts, whose every packet takes a given time.

Usage: delayed.py HOSTS MILLISECONDS COMMAND...
Each copy gets RANK, WORLD_SIZE and MASTER_ADDR. Needs root and iproute2, but not the kernel's netem.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADER = 0x1001
LAST_BYTE_OF_DESTINATION = 19


def add_host(name: str, number: int) -> int:
    """Makes a network namespace, and returns the far end of its one wire."""
    wire = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH", b"wire", TUN_WITHOUT_HEADER))
    script = f"""ip netns add {name}; ip link set wire netns {name}; ip -n {name} link set lo up
        ip -n {name} address add 10.77.0.{number}/24 dev wire; ip -n {name} link set wire mtu 60000 up"""
    subprocess.run(["sh", "-ec", script], check=True)
    return wire


def carry(wires: list[int], delay: float, ranks: list[subprocess.Popen[bytes]]) -> None:
    packets: deque[tuple[float, bytes]] = deque()
    while any(rank.poll() is None for rank in ranks):
        wait = max(0, packets[0][0] - time.monotonic()) if packets else 0.1
        for wire in select.select(wires, [], [], wait)[0]:
            packets.append((time.monotonic() + delay, os.read(wire, 1 << 16)))
        while packets and packets[0][0] <= time.monotonic():
            _, packet = packets.popleft()
            host = packet[LAST_BYTE_OF_DESTINATION] - 1
            if packet[0] >> 4 == 4 and 0 <= host < len(wires):
                os.write(wires[host], packet)


def main() -> None:
    if "DELAYED_INSIDE" not in os.environ:
        again = ["unshare", "--net", "--mount", sys.executable, *sys.argv]
        os.execvpe("unshare", again, {**os.environ, "DELAYED_INSIDE": "1"})
    hosts, milliseconds, *command = sys.argv[1:]
    subprocess.run(["sh", "-ec", "mkdir -p /run/netns; mount -t tmpfs none /run/netns"], check=True)
    wires = [add_host(f"host{rank}", rank + 1) for rank in range(int(hosts))]
    shared = {**os.environ, "WORLD_SIZE": hosts, "MASTER_ADDR": "10.77.0.1"}
    ranks = [
        subprocess.Popen(["ip", "netns", "exec", f"host{rank}", *command], env={**shared, "RANK": str(rank)})
        for rank in range(int(hosts))
    ]
    carry(wires, float(milliseconds) / 1000, ranks)
    sys.exit(any(rank.returncode for rank in ranks))


if __name__ == "__main__":
    main()
