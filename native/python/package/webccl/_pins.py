"""Keeps a tensor's memory in place during a background call.

A reference is not enough: torch frees memory under live tensors, as in `storage.resize_(0)`.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from torch import UntypedStorage

    from ._native import Work
    from ._staging import Place

# The last reference to a pin can go on any thread, and at any moment.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Pinned:
    """A storage that refuses to be resized."""

    def __init__(self, storage: UntypedStorage) -> None:
        self.storage = storage
        self.pins: dict[int, weakref.ref[Pin]] = {}
        storage.resize_ = _refuse  # type: ignore[method-assign]
        # For resizes from C++, the storage trades its memory for a fixed view of it. torch would no longer
        # recognise shared or GPU memory in such a view.
        self.memory: UntypedStorage | None = None
        if storage.device.type == "cpu" and storage.resizable() and not storage.is_shared():
            view_of = sys.modules["torch"]._C._construct_storage_from_data_pointer
            self.memory = view_of(storage.data_ptr(), storage.device, storage.nbytes())
            storage._swap_data_ptr_(self.memory)  # type: ignore[attr-defined]

    def restore(self) -> None:
        del self.storage.resize_
        # `share_memory_` may have moved the storage elsewhere.
        if self.memory is not None and self.memory.data_ptr() == self.storage.data_ptr():
            self.storage._swap_data_ptr_(self.memory)  # type: ignore[attr-defined]


_pinned: dict[UntypedStorage, _Pinned] = {}


def _refuse(size: int) -> NoReturn:
    raise RuntimeError("the storage cannot be resized while a webccl call uses it; wait for that call first")


class Pin:
    """Pins a storage for as long as it lives. A call keeps its pins until it is seen to have ended."""

    # For a GPU tensor that a call uses directly: the call, where the tensor lies, and whether it is written.
    use: tuple[Work, Place, bool] | None = None

    def __init__(self, storage: UntypedStorage) -> None:
        self._storage = storage
        with _lock:
            if storage not in _pinned:
                _pinned[storage] = _Pinned(storage)
            _pinned[storage].pins[id(self)] = weakref.ref(self)

    def __del__(self) -> None:
        with _lock:
            pinned = _pinned.get(self._storage)
            if pinned and pinned.pins.pop(id(self), None) and not pinned.pins:
                _pinned.pop(self._storage).restore()


def pins_on(storage: UntypedStorage) -> list[Pin]:
    with _lock:
        references = list(_pinned[storage].pins.values()) if storage in _pinned else []
    return [pin for reference in references if (pin := reference())]
