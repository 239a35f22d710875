"""Two things that torch keeps from a back end in Python, and without which results would be wrong.

Each patch leaves other back ends as they were.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

if TYPE_CHECKING:
    from ._work import Work


class _Notes(threading.local):
    # While `_unwrap` asks, a list for the answer.
    works: list[Work] | None = None
    # The storage and type of the 8-bit floats that `dist.broadcast` is about to pass on.
    float8: tuple[weakref.ref[torch.UntypedStorage], torch.dtype] | None = None


_notes = _Notes()

unpatched_get_future_result: Any = vars(dist.Work)["get_future_result"]


def apply() -> None:
    _forward_work_methods()
    _note_float8()


def _forward_work_methods() -> None:
    """Users get a wrapper around a `Work`. Some of its methods never reach Python, so it would never fail."""
    wrapper: Any = dist.Work
    wrapper.is_success = _forwarded(wrapper.is_success, lambda work: work.failure() is None)
    wrapper.exception = _forwarded(wrapper.exception, lambda work: work.failure())
    wrapper.get_future_result = _forwarded(wrapper.get_future_result, lambda work: work.outcome())
    wrapper.timeout = property(_forwarded(wrapper.timeout.fget, lambda work: work.group_timeout))


def _forwarded(
    original: Callable[[dist.Work], Any], ours: Callable[[Work], Any]
) -> Callable[[dist.Work], Any]:
    @functools.wraps(original)
    def method(wrapper: dist.Work) -> Any:
        work = _unwrap(wrapper)
        return original(wrapper) if work is None else ours(work)

    return method


def _unwrap(wrapper: dist.Work) -> Work | None:
    """`is_completed` does reach Python, where it calls `identify`, and is harmless on any back end."""
    works: list[Work] = []
    _notes.works = works
    try:
        wrapper.is_completed()
    finally:
        _notes.works = None
    return works[0] if works else None


def identify(work: Work) -> None:
    if _notes.works is not None:
        _notes.works.append(work)


def _note_float8() -> None:
    """`dist.broadcast` turns 8-bit floats into bytes, so ranks could not compare their formats."""
    module: Any = dist.distributed_c10d
    if not hasattr(module, "_is_fp8"):
        return
    is_float8 = module._is_fp8

    def noting(tensor: Tensor) -> bool:
        answer: bool = is_float8(tensor)
        if not torch.compiler.is_compiling():
            _notes.float8 = (weakref.ref(tensor.untyped_storage()), tensor.dtype) if answer else None
        return answer

    module._is_fp8 = noting


def as_broadcast(tensor: Tensor) -> Tensor:
    """The tensor with the type that `dist.broadcast` was given."""
    if (noted := _notes.float8) is None:
        return tensor
    _notes.float8 = None
    storage, dtype = noted
    return (
        tensor.view(dtype)
        if tensor.dtype == torch.uint8 and tensor.untyped_storage() is storage()
        else tensor
    )
