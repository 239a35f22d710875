"""How the ranks of a torch process group find each other."""

import ipaddress
import socket
import time
import uuid
from collections.abc import Iterator
from typing import Any

import torch.distributed as dist

from webccl import Group, _native
from webccl._closing import Membership

from ._backend import Backend, backend_of

_NO_HUB = "rank 0 cannot start the hub: "

# A group that `webccl://` has joined, and that torch has yet to ask for.
_joined: list[Group] = []


def rendezvous_by_webccl(url: str, **_: object) -> Iterator[tuple[dist.Store, int, int]]:
    """`init_method="webccl://"`: meets as `Group.from_env` does. The store is this process's alone."""
    if dist.get_debug_level() == dist.DebugLevel.DETAIL:
        # At that level torch checks calls over Gloo, which could never meet. webccl checks them itself.
        dist.set_debug_level(dist.DebugLevel.INFO)
    group = Group.from_env()
    _joined.append(group)
    yield dist.HashStore(), group.rank, group.size


def create_backend(options: Any, _: object) -> Backend:
    seconds = options.timeout.total_seconds()
    if _joined:
        group = _joined.pop()
    elif options.global_ranks_in_group and (world := backend_of(None)):
        group = world.group.subgroup(options.group_id, options.global_ranks_in_group)
    else:
        native = _meet(options.store, options.group_rank, options.group_size, seconds)
        group = Group(native, Membership(native))
    # On Gloo, a receive whose message never comes fails nothing but its own `wait`.
    group._native.follow_torch()
    return Backend(group, options.timeout)


def _meet(store: dist.Store, rank: int, size: int, seconds: float) -> _native.Group:
    """Rank 0 runs the hub. Anyone can read the store, so it gets the address and never the token."""
    if rank > 0:
        store.set(f"machine/{rank}", _native.machine())
        [answer] = _take(store, {0: f"hub/{rank}"}, seconds)
        if answer.startswith(_NO_HUB):
            raise _setup_error(answer)
        address, job = answer.split()
        return _native.join_at(address, job, rank, size, seconds)

    others, job = range(1, size), uuid.uuid4().hex
    machines = _take(store, {other: f"machine/{other}" for other in others}, seconds)
    is_spread = any(machine != _native.machine() for machine in machines)

    unanswered = [f"hub/{other}" for other in others]

    def publish(address: str) -> None:
        while unanswered:
            store.set(unanswered.pop(), f"{address} {job}")

    try:
        host_name = _own_name(store) if is_spread else "127.0.0.1"
        return _native.join_with_hub(host_name, job, size, seconds, publish)
    except Exception as error:
        for key in unanswered:
            store.set(key, f"{_NO_HUB}{error}")
        # The store may live in this process, which is about to end.
        end = time.monotonic() + 1
        while time.monotonic() < end and any(store.check([key]) for key in unanswered):
            time.sleep(0.01)
        raise


def _setup_error(message: str) -> _native.Error:
    error = _native.Error(message)
    error.kind, error.rank = "Setup", None
    return error


def _take(store: dist.Store, keys: dict[int, str], seconds: float) -> list[str]:
    """Waits for a value from each rank, and removes it, since the store may serve a later group too."""
    start = time.monotonic()
    # The store's own wait is deaf to Ctrl-C, and does not say who is late.
    while keys and not store.check(list(keys.values())):
        waited = time.monotonic() - start
        if waited > seconds:
            late = ", ".join(f"rank {rank}" for rank, key in keys.items() if not store.check([key]))
            raise dist.DistStoreError(f"waited {seconds:g} s for {late} to join the process group")
        time.sleep(min(0.002 + waited / 10, 0.2))
    values = [store.get(key).decode() for key in keys.values()]
    for key in keys.values():
        store.delete_key(key)
    return values


def _own_name(store: dist.Store) -> str:
    """This machine's address on the network by which the ranks reach the store."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if not isinstance(store, dist.TCPStore):
        return socket.gethostname()
    family, kind, _, _, address = socket.getaddrinfo(store.host, store.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # Only looks up the route.
        own: str = probe.getsockname()[0]
    return socket.gethostname() if ipaddress.ip_address(own).is_loopback else own
