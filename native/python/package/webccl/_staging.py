"""Tensors that a call reaches through a copy: strided ones in CUDA memory, and those on other devices.

The native module orders calls by the memory that they use, but it sees only the copy. So background calls on
one tensor share one copy, which it does order. Any other call whose tensor overlaps that one waits here until
the copy has been written back, and a copy is made only when earlier calls have finished with the tensor.
"""

from __future__ import annotations

import math
import os
import sys
import threading
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from . import _native
from ._pins import Pin, pins_on

if TYPE_CHECKING:
    from torch import Tensor, UntypedStorage


class Place(NamedTuple):
    """Which elements of its storage a tensor holds. Tensors with equal places are interchangeable."""

    origin: int
    """What the offset counts from. Places with different origins cannot be compared."""
    offset: int
    itemsize: int
    layout: tuple[tuple[int, ...], tuple[int, ...]]
    meaning: tuple[object, bool, bool]

    @classmethod
    def of(cls, tensor: Tensor) -> Place:
        origin, view = 0, tensor
        if tensor.device.type in ("lazy", "xla"):
            # Their views have no true offset or strides, so the view is made again, of an empty base.
            base = tensor if tensor._base is None else tensor._base
            origin, view = id(base), sys.modules["torch"].empty(base.shape, dtype=base.dtype, device="meta")
            if base is not tensor:
                view = tensor._view_func_unsafe(view)
        size = tensor.itemsize
        layout = tuple(view.shape), tuple(stride * size for stride in view.stride())
        meaning = tensor.dtype, tensor.is_neg(), tensor.is_conj()
        return cls(origin, int(view.storage_offset()) * size, size, layout, meaning)

    def may_overlap(self, other: Place) -> bool:
        ours, theirs = ((place.offset, place.itemsize, place.layout) for place in (self, other))
        return self.origin != other.origin or _native.overlap(ours, theirs)


class Copy:
    """The stand-in for a tensor, in memory that a call can reach."""

    def __init__(self, tensor: Tensor, place: Place) -> None:
        self.tensor, self.storage, self.place = tensor, tensor.untyped_storage(), place
        self.data = reachable_copy(tensor)
        # While the tensor is behind its copy: the last background call that writes the copy, and a pin.
        self.writer: tuple[_native.Work, Pin] | None = None

    def write_back(self) -> None:
        torch = sys.modules["torch"]
        with torch.inference_mode():
            self.tensor.copy_(self.data)
        if self.tensor.is_cuda:
            # This may be another thread than the one that uses the tensor next, with another stream.
            torch.cuda.current_stream(self.tensor.device).synchronize()

    def await_write_back(self, writer: _native.Work) -> None:
        with _lock:
            if self.writer is None:
                _behind.setdefault(self.storage, {})[self.place] = self
            self.writer = writer, Pin(self.storage)

    def catch_up(self) -> None:
        """Writes back what background calls have written so far. After the last of them, that is final."""
        with _lock:
            if self.writer is None:
                return
            has_ended = self.writer[0].done()
            if not self.writer[0].failure():
                self.write_back()
            if has_ended:
                self.writer = None
                copies = _behind.get(self.storage, {})
                if copies.get(self.place) is self:
                    del copies[self.place]
                if not copies:
                    _behind.pop(self.storage, None)


Staged: TypeAlias = "list[Copy]"
"""The copies that a call writes in place of its outputs."""

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

# The copies that background calls write, until they have been written back.
_behind: dict[UntypedStorage, dict[Place, Copy]] = {}
os.register_at_fork(after_in_child=_behind.clear)


def reachable_copy(tensor: Tensor) -> Tensor:
    if tensor.is_cuda:
        return tensor.detach().clone(memory_format=sys.modules["torch"].contiguous_format)
    return tensor.detach().cpu()


def write_back(staged: Staged) -> None:
    """For a call that is not in the background, once it has succeeded."""
    for copy in staged:
        copy.write_back()


def catch_up(*, ended_only: bool = False) -> None:
    """Writes back what background calls have written, whether or not anybody has waited for them."""
    if _behind:
        with _lock:
            for copy in [copy for copies in _behind.values() for copy in copies.values()]:
                if not ended_only or (copy.writer and copy.writer[0].done()):
                    copy.catch_up()


def await_copies(storage: UntypedStorage, place: Place, may_share: bool) -> Copy | None:
    """Brings a tensor up to date with its copies, but for one that is in use and can be shared."""
    shared = None
    with _lock:
        copies = list(_behind.get(storage, {}).values())
    for copy in copies:
        if (writer := copy.writer) and copy.place.may_overlap(place):
            if may_share and copy.place == place and not writer[0].done():
                shared = copy
            else:
                writer[0].await_end(math.inf)
                copy.catch_up()
    return shared


def await_direct_calls(storage: UntypedStorage, place: Place, is_written: bool) -> None:
    """Waits for the calls that use these elements without a copy, unless all only read them."""
    for use in [pin.use for pin in pins_on(storage)]:
        if use and (is_written or use[2]) and use[1].may_overlap(place):
            use[0].await_end(math.inf)


class Loans:
    """What a background call has borrowed of tensors, other than those on the host."""

    # Copies whose `Work` was dropped are looked for whenever this many storages have some.
    _sweep_at = 2

    def __init__(self) -> None:
        self.shared: list[Copy] = []
        self.direct: list[tuple[Pin, Place, bool]] = []

    def record(self, call: _native.Work, staged: Staged) -> list[Copy]:
        """Tells later calls of this one, and returns the copies that are due when it ends."""
        for pin, place, is_written in self.direct:
            pin.use = call, place, is_written
        for copy in staged:
            copy.await_write_back(call)
        if len(_behind) >= Loans._sweep_at:
            catch_up(ended_only=True)
            Loans._sweep_at = 2 * len(_behind) + 1
        return staged + self.shared
